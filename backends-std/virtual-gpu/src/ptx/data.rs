//! Declarations of variables, with their initialisers.

use super::lexer::Token;
use super::{Linkage, Literal, Parser, Relocation, Result, Space, Type, Variable};

/// More than any GPU's memory.
const LARGEST: u64 = 1 << 40;
const GREATEST_ALIGNMENT: u64 = 1 << 21;

impl<'a> Parser<'a> {
    /// What follows the state space: `.align 8 .b8 name[24] = {1, 2}`.
    pub(super) fn variable(&mut self, linkage: Linkage, space: Space) -> Result<Variable<'a>> {
        let line = self.position().line;
        let stated = self.alignment()?;
        let width = self.directive(|name| name.strip_prefix('v')?.parse::<u8>().ok()).unwrap_or(1);
        let ty = self.ty()?;
        self.pointer_attributes()?;
        let name = self.word()?;
        let element = ty.size() * usize::from(width);
        if !element.is_power_of_two() {
            return self.error(format!("`{name}` is of a type that memory cannot hold"));
        }
        let (size, align) = (self.array_size(element)?, stated.unwrap_or(element));
        let (data, addresses) = Default::default();
        let mut variable = Variable { name, line, linkage, space, size, align, data, addresses };
        if self.sign(b'=') {
            self.initialiser(&mut variable, ty)?;
        }
        Ok(variable)
    }

    pub(super) fn ty(&mut self) -> Result<Type> {
        self.directive(Type::named).map_or_else(|| self.expected("a type"), Ok)
    }

    fn alignment(&mut self) -> Result<Option<usize>> {
        if self.accept(Token::Directive("attribute")) {
            self.expect(b'(')?;
            self.directive(|name| (name == "managed").then_some(()));
            self.expect(b')')?;
        }
        if !self.accept(Token::Directive("align")) {
            return Ok(None);
        }
        match self.integer()? {
            bytes if bytes.is_power_of_two() && bytes <= GREATEST_ALIGNMENT => {
                Ok(Some(bytes as usize))
            }
            bytes => self.error(format!("an alignment of {bytes} bytes is not possible")),
        }
    }

    /// `.ptr .global .align 8` only promises something about a parameter's value.
    fn pointer_attributes(&mut self) -> Result {
        if self.accept(Token::Directive("ptr")) {
            self.directive(Space::named);
            self.alignment()?;
        }
        Ok(())
    }

    fn array_size(&mut self, element: usize) -> Result<usize> {
        let mut size = element as u64;
        while self.sign(b'[') {
            let length = if self.token == Token::Sign(b']') { 0 } else { self.integer()? };
            size = size.saturating_mul(length);
            if size > LARGEST {
                return self.error(format!("an array has more than {LARGEST} bytes"));
            }
            self.expect(b']')?;
        }
        Ok(size as usize)
    }

    fn initialiser(&mut self, variable: &mut Variable<'a>, ty: Type) -> Result {
        if self.sign(b'{') {
            self.list(b'}', |parser| parser.value(variable, ty))?;
        } else {
            self.value(variable, ty)?;
        }
        if variable.size == 0 {
            variable.size = variable.data.len();
        }
        if variable.data.len() > variable.size {
            return self.error(format!("`{}` has more values than elements", variable.name));
        }
        Ok(())
    }

    /// A number, an address, or one byte of an address: `0xFF00(name)` is its second.
    fn value(&mut self, variable: &mut Variable<'a>, ty: Type) -> Result {
        let (offset, size) = (variable.data.len(), ty.size());
        let literal = if let Token::Word(_) = self.token { None } else { Some(self.literal()?) };
        let mask = match literal {
            Some(Literal::Integer(mask @ 1..)) if self.sign(b'(') => Some(mask),
            _ => None,
        };
        let bits = literal.map_or(0, |literal| literal.bits(ty));
        variable.data.extend(&u128::from(bits).to_le_bytes()[..size]);
        if literal.is_none() || mask.is_some() {
            let (symbol, addend) = self.address()?;
            let shift = mask.map_or(0, u64::trailing_zeros);
            variable.addresses.push(Relocation { offset, size, symbol, addend, shift });
        }
        mask.map_or(Ok(()), |_| self.expect(b')'))
    }

    /// `name+8` or `generic(name)+8`.
    fn address(&mut self) -> Result<(&'a str, u64)> {
        let mut symbol = self.word()?;
        if symbol == "generic" && self.sign(b'(') {
            symbol = self.word()?;
            self.expect(b')')?;
        }
        Ok((symbol, self.offset()?))
    }
}

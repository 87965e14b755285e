//! The bodies of functions.

use super::lexer::Token;
use super::{Instruction, Linkage, Operand, Parser, Result, Space, Statement};

/// The deepest that braces may nest. Compilers go three deep.
const DEEPEST: usize = 32;

type Body<'a> = Vec<Statement<'a>>;

impl<'a> Parser<'a> {
    /// The statements between a function's own braces.
    pub(super) fn body(&mut self) -> Result<Body<'a>> {
        self.expect(b'{')?;
        let (mut body, mut depth) = (Vec::new(), 0);
        loop {
            if self.sign(b'{') {
                depth += 1;
                body.push(Statement::Open);
            } else if !self.sign(b'}') {
                self.statement(&mut body)?;
            } else if depth == 0 {
                return Ok(body);
            } else {
                depth -= 1;
                body.push(Statement::Close);
            }
            if depth > DEEPEST {
                return self.error(format!("braces nest more than {DEEPEST} deep"));
            }
        }
    }

    fn statement(&mut self, body: &mut Body<'a>) -> Result {
        let line = self.position().line;
        if self.accept(Token::Directive("loc")) {
            let place = [self.integer()?, self.integer()?, self.integer()?];
            self.skip_line(line);
            body.push(Statement::Location(line, place));
        } else if self.accept(Token::Directive("reg")) {
            self.registers(body)?;
        } else if let Some(space) = self.directive(Space::named) {
            body.push(Statement::Variable(self.variable(Linkage::Local, space)?));
            self.expect(b';')?;
        } else if !self.pragma()? && !self.sign(b';') {
            body.push(self.label_or_instruction(line)?);
        }
        Ok(())
    }

    fn registers(&mut self, body: &mut Body<'a>) -> Result {
        let ty = self.ty()?;
        let register = |parser: &mut Self| {
            let name = parser.word()?;
            let count = parser.sign(b'<').then(|| parser.integer()).transpose()?;
            count.map_or(Ok(()), |_| parser.expect(b'>'))?;
            Ok(Statement::Register(name, ty, count))
        };
        body.extend(self.list(b';', register)?);
        Ok(())
    }

    fn label_or_instruction(&mut self, line: u32) -> Result<Statement<'a>> {
        let guard = self.sign(b'@').then(|| self.scalar()).transpose()?;
        let Token::Word(opcode) = self.token else { return self.expected("an instruction") };
        self.advance();
        if guard.is_none() && self.sign(b':') {
            return self.labelled(opcode);
        }
        let operands = self.list(b';', Self::operand)?;
        Ok(Statement::Instruction(Instruction { line, guard, opcode, operands }))
    }

    /// A prototype tells nothing that the call does not, so only its name is kept.
    fn labelled(&mut self, name: &'a str) -> Result<Statement<'a>> {
        if self.accept(Token::Directive("callprototype")) {
            _ = (self.parameters()?, self.word()?, self.parameters()?, self.attributes()?);
            self.expect(b';').map(|()| Statement::Targets(name, Vec::new()))
        } else if self.directive(|it| it.ends_with("targets").then_some(())).is_some() {
            Ok(Statement::Targets(name, self.list(b';', Self::word)?))
        } else {
            Ok(Statement::Label(name))
        }
    }

    fn operand(&mut self) -> Result<Operand<&'a str>> {
        if self.sign(b'{') {
            return self.list(b'}', Self::scalar).map(Operand::List);
        } else if self.sign(b'(') {
            return self.list(b')', Self::scalar).map(Operand::List);
        } else if self.sign(b'[') {
            return self.memory_operand();
        }
        let first = self.scalar()?;
        Ok(if self.sign(b'|') { Operand::List(vec![first, self.scalar()?]) } else { first })
    }

    fn memory_operand(&mut self) -> Result<Operand<&'a str>> {
        let address = match self.token {
            Token::Word(_) => Operand::Address(Some(self.word()?), self.offset()?),
            _ => Operand::Address(None, self.integer()?),
        };
        self.expect(b']').map(|()| address)
    }

    fn scalar(&mut self) -> Result<Operand<&'a str>> {
        if self.sign(b'!') {
            return self.word().map(Operand::Not);
        }
        match self.token {
            Token::Word(_) => Ok(Operand::Name(self.word()?, self.offset()?)),
            Token::Number(_) | Token::Sign(b'-') => self.literal().map(Operand::Literal),
            _ => self.expected("an operand"),
        }
    }
}

//! What stands outside any function.

use std::path::PathBuf;

use super::lexer::Token;
use super::{Function, Item, Linkage, Parser, Result, Space, Variable};

/// Hints for NVIDIA's assembler, which change no result.
const TUNING: [&str; 5] = ["minnctapersm", "maxnctapersm", "maxnreg", "maxclusterrank", "noreturn"];

impl<'a> Parser<'a> {
    /// The directives that open all PTX.
    pub fn header(&mut self) -> Result {
        for name in ["version", "target", "address_size"] {
            let line = self.position().line;
            if !self.accept(Token::Directive(name)) {
                return self.expected(&format!("`.{name}`"));
            }
            if name == "address_size" && self.token != Token::Number("64") {
                return self.expected("an address size of 64");
            }
            self.skip_line(line);
        }
        Ok(())
    }

    /// The next item; `None` at the end of the text.
    pub fn item(&mut self) -> Result<Option<Item<'a>>> {
        while self.section()? || self.pragma()? {}
        let line = self.position().line;
        let item = if self.token == Token::End {
            return Ok(None);
        } else if self.accept(Token::Directive("file")) {
            self.file(line)?
        } else if self.accept(Token::Directive("alias")) {
            self.alias()?
        } else {
            self.definition()?
        };
        Ok(Some(item))
    }

    /// Skips a section of debug data, if one is next.
    fn section(&mut self) -> Result<bool> {
        let is_next = self.accept(Token::Directive("section"));
        while is_next && !self.sign(b'}') {
            if self.token == Token::End {
                return self.expected("`}`");
            }
            self.advance();
        }
        Ok(is_next)
    }

    /// Skips a pragma, if one is next.
    pub(super) fn pragma(&mut self) -> Result<bool> {
        let is_next = self.accept(Token::Directive("pragma"));
        if is_next {
            self.list(b';', Self::string)?;
        }
        Ok(is_next)
    }

    fn string(&mut self) -> Result<&'a str> {
        let Token::String(text) = self.token else { return self.expected("a string") };
        self.advance();
        Ok(text)
    }

    /// The name may be given as a folder and a file.
    fn file(&mut self, line: u32) -> Result<Item<'a>> {
        let (number, mut path) = (self.integer()?, PathBuf::from(self.string()?));
        if let Token::String(name) = self.token {
            path.push(name);
        }
        self.skip_line(line);
        Ok(Item::File(number, path.display().to_string()))
    }

    fn alias(&mut self) -> Result<Item<'a>> {
        match self.list(b';', Self::word)?[..] {
            [name, function] => Ok(Item::Alias(name, function)),
            _ => self.error("`.alias` takes two names"),
        }
    }

    fn definition(&mut self) -> Result<Item<'a>> {
        let linkage = self.directive(|name| match name {
            "extern" => Some(Linkage::Extern),
            "weak" | "common" => Some(Linkage::Weak),
            "visible" => Some(Linkage::Visible),
            _ => None,
        });
        let linkage = linkage.unwrap_or_default();
        if let Some(kind) = self.directive(|name| matches!(name, "func" | "entry").then_some(name))
        {
            return self.function(linkage, kind == "entry").map(Item::Function);
        }
        let is_static = |space: &Space| !matches!(space, Space::Local | Space::Param);
        let Some(space) = self.directive(|name| Space::named(name).filter(is_static)) else {
            return self.expected("a function or a variable");
        };
        let variable = self.variable(linkage, space)?;
        self.expect(b';').map(|()| Item::Variable(variable))
    }

    fn function(&mut self, linkage: Linkage, is_kernel: bool) -> Result<Function<'a>> {
        let (results, name, parameters) = (self.parameters()?, self.word()?, self.parameters()?);
        let max_threads = self.attributes()?;
        let body = if self.sign(b';') { None } else { Some(self.body()?) };
        Ok(Function { name, linkage, is_kernel, results, parameters, max_threads, body })
    }

    /// A list in brackets, if one is next.
    pub(super) fn parameters(&mut self) -> Result<Vec<Variable<'a>>> {
        let parameter = |parser: &mut Self| match parser.accept(Token::Directive("param")) {
            true => parser.variable(Linkage::Local, Space::Param),
            false => parser.expected("`.param`"),
        };
        if self.sign(b'(') { self.list(b')', parameter) } else { Ok(Vec::new()) }
    }

    /// The directives after a signature. Returns the most threads that they allow in a block.
    pub(super) fn attributes(&mut self) -> Result<Option<u64>> {
        let is_bound = |name| matches!(name, "maxntid" | "reqntid");
        let known = |name| (is_bound(name) || TUNING.contains(&name)).then_some(name);
        let mut max_threads = None;
        while let Some(name) = self.directive(known) {
            let values = if name == "noreturn" { vec![] } else { self.separated(Self::integer)? };
            if is_bound(name) {
                max_threads = Some(values.into_iter().fold(1, u64::saturating_mul));
            }
        }
        self.pragma().map(|_| max_threads)
    }
}

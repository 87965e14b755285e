//! Tokens, and the parser's place among them.

use super::{Error, Literal, Result};

/// The most of a bad token that an error quotes.
const QUOTED: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A name, or an opcode with its modifiers.
    Word(&'a str),
    /// `.name`, without the dot.
    Directive(&'a str),
    Number(&'a str),
    /// Without its quotes.
    String(&'a str),
    /// Any other byte.
    Sign(u8),
    End,
}

/// A place in the text.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    offset: usize,
    pub line: u32,
}

impl Position {
    pub const START: Self = Self { offset: 0, line: 1 };
}

pub struct Parser<'a> {
    text: &'a str,
    /// The next token, and where it starts and ends.
    pub(super) token: Token<'a>,
    start: Position,
    end: Position,
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}

impl<'a> Parser<'a> {
    /// `position` is the start, or one that a parser of the same text has given.
    pub fn at(text: &'a str, position: Position) -> Self {
        let mut parser = Self { text, token: Token::End, start: position, end: position };
        parser.advance();
        parser
    }

    /// That of the next token.
    pub fn position(&self) -> Position {
        self.start
    }

    pub(super) fn advance(&mut self) {
        self.skip_blanks();
        self.start = self.end;
        let (at, bytes) = (self.end.offset, self.text.as_bytes());
        let run = |from: usize, fits: &dyn Fn(u8) -> bool| {
            from + bytes[from..].iter().take_while(|&&byte| fits(byte)).count()
        };
        (self.token, self.end.offset) = match bytes.get(at) {
            None => (Token::End, at),
            Some(b'.') => {
                let end = run(at + 1, &is_name);
                (Token::Directive(&self.text[at + 1..end]), end)
            }
            Some(b'"') => {
                let end = run(at + 1, &|byte| byte != b'"' && byte != b'\n');
                match bytes.get(end) {
                    Some(b'"') => (Token::String(&self.text[at + 1..end]), end + 1),
                    _ => (Token::Sign(b'"'), at + 1),
                }
            }
            Some(&first) if is_name(first) => {
                let end = word_end(bytes, at);
                let token = if first.is_ascii_digit() { Token::Number } else { Token::Word };
                (token(&self.text[at..end]), end)
            }
            Some(&other) => (Token::Sign(other), at + 1),
        };
    }

    fn skip_blanks(&mut self) {
        loop {
            let rest = &self.text.as_bytes()[self.end.offset..];
            let length = match rest {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
                [b'/', b'/', ..] => rest.iter().take_while(|&&byte| byte != b'\n').count(),
                [b'/', b'*', inside @ ..] => {
                    inside.windows(2).position(|pair| pair == b"*/").map_or(rest.len(), |at| at + 4)
                }
                _ => return,
            };
            let lines = rest[..length].iter().filter(|&&byte| byte == b'\n').count();
            self.end.line = self.end.line.saturating_add(lines as u32);
            self.end.offset += length;
        }
    }

    /// Skips the tokens that are left on `line`.
    pub(super) fn skip_line(&mut self, line: u32) {
        while self.start.line == line && self.token != Token::End {
            self.advance();
        }
    }

    pub(super) fn error<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Error { line: self.start.line, message: message.into() })
    }

    pub(super) fn expected<T>(&self, what: &str) -> Result<T> {
        let found = &self.text.as_bytes()[self.start.offset..self.end.offset];
        match self.token {
            Token::End => self.error(format!("expected {what}, but the text ends")),
            _ => {
                let found = found[..found.len().min(QUOTED)].escape_ascii();
                self.error(format!("expected {what}, but found `{found}`"))
            }
        }
    }

    /// Takes the next token if it is this one.
    pub(super) fn accept(&mut self, token: Token<'_>) -> bool {
        let is_next = self.token == token;
        if is_next {
            self.advance();
        }
        is_next
    }

    pub(super) fn sign(&mut self, sign: u8) -> bool {
        self.accept(Token::Sign(sign))
    }

    pub(super) fn expect(&mut self, sign: u8) -> Result {
        if self.sign(sign) { Ok(()) } else { self.expected(&format!("`{}`", char::from(sign))) }
    }

    /// Takes the next token if it is a directive that `read` knows.
    pub(super) fn directive<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let Token::Directive(name) = self.token else { return None };
        read(name).inspect(|_| self.advance())
    }

    pub(super) fn word(&mut self) -> Result<&'a str> {
        let Token::Word(word) = self.token else { return self.expected("a name") };
        self.advance();
        Ok(word)
    }

    pub(super) fn literal(&mut self) -> Result<Literal> {
        let is_negative = self.sign(b'-');
        let Token::Number(text) = self.token else { return self.expected("a number") };
        let Some(literal) = number(text) else { return self.expected("a number") };
        self.advance();
        Ok(match literal {
            _ if !is_negative => literal,
            Literal::Integer(value) => Literal::Integer(value.wrapping_neg()),
            Literal::Single(bits) => Literal::Single(bits ^ 1 << 31),
            Literal::Double(bits) => Literal::Double(bits ^ 1 << 63),
        })
    }

    pub(super) fn integer(&mut self) -> Result<u64> {
        match self.literal()? {
            Literal::Integer(value) => Ok(value),
            _ => self.error("expected an integer, but found a floating-point number"),
        }
    }

    /// What follows a name: `+8`, `+-8`, `-8` or nothing.
    pub(super) fn offset(&mut self) -> Result<u64> {
        if self.sign(b'+') || self.token == Token::Sign(b'-') { self.integer() } else { Ok(0) }
    }

    /// One or more elements with commas between them.
    pub(super) fn separated<T>(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut elements = vec![element(self)?];
        while self.sign(b',') {
            elements.push(element(self)?);
        }
        Ok(elements)
    }

    /// Any number of them, and then the sign that closes the list.
    pub(super) fn list<T>(
        &mut self,
        close: u8,
        element: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let is_empty = self.token == Token::Sign(close);
        let elements = if is_empty { Vec::new() } else { self.separated(element)? };
        self.expect(close).map(|()| elements)
    }
}

/// A word may hold dots and double colons, as in `ld.shared::cta.b32`.
fn word_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at += match bytes[at..] {
            [byte, ..] if is_name(byte) || byte == b'.' => 1,
            [b':', b':', ..] => 2,
            _ => return at,
        };
    }
}

fn number(text: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| {
        u64::from_str_radix(digits.trim_end_matches('U'), radix).ok().map(Literal::Integer)
    };
    match text.as_bytes() {
        [b'0', b'f' | b'F', ..] => u32::from_str_radix(&text[2..], 16).ok().map(Literal::Single),
        [b'0', b'd' | b'D', ..] => u64::from_str_radix(&text[2..], 16).ok().map(Literal::Double),
        [b'0', b'x' | b'X', ..] => integer(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => integer(&text[2..], 2),
        _ if text.contains('.') => text.parse().ok().map(f64::to_bits).map(Literal::Double),
        [b'0', ..] => integer(text, 8),
        _ => integer(text, 10),
    }
}

//! Numbers and strings as protocol 0 writes them: as Python literals.

use super::Encoding;

/// Undo the escapes of a line. Text comes out as UTF-8.
pub fn decode(line: &[u8], encoding: Encoding) -> Option<Vec<u8>> {
    match encoding {
        Encoding::Bytes | Encoding::Text => Some(line.to_vec()),
        Encoding::Quoted => unquote(line),
        Encoding::RawUnicode => raw_unicode(line),
    }
}

/// A decimal integer of any size, as little-endian two's complement.
pub fn big_integer(line: &[u8]) -> Option<Vec<u8>> {
    let digits = line.strip_prefix(b"-").unwrap_or(line);
    let mut bytes = vec![0u8; digits.len() / 2 + 2];
    for &digit in digits {
        let mut carry = char::from(digit).to_digit(10)?;
        for byte in &mut bytes {
            carry += u32::from(*byte) * 10;
            (*byte, carry) = (carry as u8, carry >> 8);
        }
    }
    if digits.len() < line.len() {
        let mut carry = true;
        for byte in &mut bytes {
            (*byte, carry) = (!*byte).overflowing_add(carry.into());
        }
    }
    (!digits.is_empty()).then_some(bytes)
}

fn unquote(line: &[u8]) -> Option<Vec<u8>> {
    let ([b'\'', body @ .., b'\''] | [b'"', body @ .., b'"']) = line else { return None };
    let (mut rest, mut bytes) = (body, Vec::with_capacity(body.len()));
    while !rest.is_empty() {
        let (byte, length) = match *rest {
            [b'\\'] => return None,
            [b'\\', b'x', ..] => (number(rest.get(2..4)?, 16)? as u8, 4),
            [b'\\', b'0'..=b'7', ..] => {
                let digits = rest[1..].iter().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
                (number(&rest[1..=digits], 8)? as u8, 1 + digits)
            }
            [b'\\', letter, ..] => match b"\\'\"abfnrtv".iter().position(|&known| known == letter) {
                Some(at) => (b"\\'\"\x07\x08\x0c\n\r\t\x0b"[at], 2),
                None => (b'\\', 1),
            },
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    Some(bytes)
}

fn raw_unicode(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut text = String::with_capacity(rest.len());
    while !rest.is_empty() {
        let (code, length) = match *rest {
            [b'\\', b'u', ..] => (number(rest.get(2..6)?, 16)?, 6),
            [b'\\', b'U', ..] => (number(rest.get(2..10)?, 16)?, 10),
            [b'\\', b'\\', ..] => {
                text.push('\\');
                (u32::from(b'\\'), 2)
            }
            _ => (u32::from(rest[0]), 1),
        };
        text.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
        rest = &rest[length..];
    }
    Some(text.into_bytes())
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    digits.iter().try_fold(0, |number, &digit| Some(number * radix + char::from(digit).to_digit(radix)?))
}

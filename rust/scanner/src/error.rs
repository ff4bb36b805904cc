//! The three ways in which a file can fail. Each is a `status` in the tables.

use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The bytes are wrong.
    Damaged(String),
    /// The system would not give the bytes.
    Unreadable(String),
    /// The input is past one of the [`limits`](crate::limits).
    Refused(String),
}

impl Error {
    /// Name the part of the file that is at fault.
    pub fn within(self, part: &str) -> Self {
        match self {
            Self::Damaged(cause) => Self::Damaged(format!("{part}: {cause}")),
            Self::Refused(cause) => Self::Refused(format!("{part}: {cause}")),
            unreadable @ Self::Unreadable(_) => unreadable,
        }
    }

    /// Take an error back out of a library that reads through `std::io`. Any other one is that library's verdict.
    pub fn from_reader(error: io::Error, what: &str) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Damaged(format!("{what} is cut short or garbled ({error})")))
    }

    pub fn changed_while_read() -> Self {
        Self::Unreadable("the file changed while it was read".into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Damaged(cause) | Self::Unreadable(cause) | Self::Refused(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let text = error.to_string();
        Self::Unreadable(text.split(" (os error").next().unwrap_or(&text).to_lowercase())
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}

/// An [`Error::Damaged`], with the arguments of `format!`.
macro_rules! damaged {
    ($($cause:tt)*) => { $crate::Error::Damaged(format!($($cause)*)) };
}

/// An [`Error::Refused`], with the arguments of `format!`.
macro_rules! refused {
    ($($cause:tt)*) => { $crate::Error::Refused(format!($($cause)*)) };
}

pub(crate) use {damaged, refused};

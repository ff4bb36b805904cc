//! The ways in which a file can fail. Each has a `status` and an `error_kind` in the tables.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    Damaged,
    Unreadable,
    Refused,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Damaged => "damaged",
            Self::Unreadable => "unreadable",
            Self::Refused => "refused",
        }
    }
}

macro_rules! errors {
    ($($(#[$doc:meta])* $variant:ident = $status:ident $kind:literal,)*) => {
        /// Each variant holds the cause in words.
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum Error {
            $($(#[$doc])* $variant(String),)*
        }

        impl Error {
            /// The error that has this [`kind`](Self::kind).
            pub fn of_kind(kind: &str, cause: String) -> Self {
                match kind {
                    $($kind => Self::$variant(cause),)*
                    _ => Self::Internal(cause),
                }
            }

            fn parts(&self) -> (Status, &'static str, &str) {
                match self {
                    $(Self::$variant(cause) => (Status::$status, $kind, cause),)*
                }
            }
        }
    };
}

errors! {
    /// The bytes are wrong, and no variant below says how.
    Damaged = Damaged "corrupt",
    Truncated = Damaged "truncated",
    BadChecksum = Damaged "bad-checksum",
    LfsPointer = Damaged "lfs-pointer",
    /// An empty file, zeros or a server's reply, as a failed download leaves.
    Placeholder = Damaged "placeholder",
    /// A transfer in text mode has put a carriage return before each line feed.
    LineEnds = Damaged "line-ends",
    /// A torch zip whose members are not all in one top folder.
    ZipLayout = Damaged "zip-layout",
    MissingCompanion = Damaged "missing-companion",
    WrongCompanion = Damaged "wrong-companion",
    /// The system would not give the bytes.
    Unreadable = Unreadable "io",
    /// An object lies in archival storage, such as Glacier.
    Archived = Unreadable "archived",
    /// The input is past one of the [`limits`](crate::limits).
    Refused = Refused "limit",
    Unsupported = Refused "unsupported",
    Timeout = Refused "timeout",
    OutOfMemory = Refused "out-of-memory",
    /// A fault of this program.
    Internal = Refused "internal",
}

impl Error {
    pub fn status(&self) -> Status {
        self.parts().0
    }

    /// The word in `error_kind`.
    pub fn kind(&self) -> &'static str {
        self.parts().1
    }

    /// Name the part of the file that is at fault.
    pub fn within(self, part: &str) -> Self {
        match self.status() {
            Status::Unreadable => self,
            _ => Self::of_kind(self.kind(), format!("{part}: {self}")),
        }
    }

    /// Take an error back out of a library that reads through `std::io`. Any other one is that library's verdict.
    pub fn from_reader(error: io::Error, what: &str) -> Self {
        error.downcast().unwrap_or_else(|error| {
            let cause = format!("{what} is truncated or corrupt ({error})");
            if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated(cause) } else { Self::Damaged(cause) }
        })
    }

    pub fn line_ends() -> Self {
        Self::LineEnds("its line ends were converted to CRLF, as if it were text".into())
    }

    pub fn changed_while_read() -> Self {
        Self::Unreadable("the file changed while it was read".into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.parts().2)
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

/// An [`Error::Truncated`], with the arguments of `format!`.
macro_rules! truncated {
    ($($cause:tt)*) => { $crate::Error::Truncated(format!($($cause)*)) };
}

/// An [`Error::Refused`], with the arguments of `format!`.
macro_rules! refused {
    ($($cause:tt)*) => { $crate::Error::Refused(format!($($cause)*)) };
}

pub(crate) use {damaged, refused, truncated};

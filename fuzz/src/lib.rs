//! What the fuzz targets hold a parser's or a decoder's result to.

pub mod codec;
pub mod syntax;

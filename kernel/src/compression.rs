use std::io::{self, Read};

use crate::{Error, MAX_UNPACKED_BYTES};

/// Kernels are packed with `zstd -22 --ultra`, whose window is 128 MiB.
const MAX_ZSTD_WINDOW_LOG: u32 = 27;
/// A stream names the size of its dictionary, which is 128 MiB at most for a kernel.
const MAX_XZ_KIB: u32 = 129 << 10;

#[derive(Debug, Clone, Copy)]
pub enum Compression {
    Gzip,
    Xz,
    Zstd,
}

impl Compression {
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Decodes one stream and ignores what follows it, such as a bzImage's length field.
    pub fn decompress(self, packed: &[u8], what: &str) -> Result<Vec<u8>, Error> {
        let mut plain = Vec::new();
        self.decoder(packed)
            .and_then(|decoder| decoder.take(MAX_UNPACKED_BYTES as u64 + 1).read_to_end(&mut plain))
            .map_err(|source| Error::Decompress { what: what.to_owned(), source })?;
        if plain.len() > MAX_UNPACKED_BYTES {
            return Err(Error::UnpacksTooFar(what.to_owned()));
        }
        Ok(plain)
    }

    fn decoder(self, packed: &[u8]) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(packed)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, false, MAX_XZ_KIB)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?.single_frame();
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }
}

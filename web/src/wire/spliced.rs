//! A reply that points to its long parts instead of holding copies: the Nodes of the request, and a reason that
//! thousands of nodes share.

use actix_web::web::Bytes;

use crate::content::{CHUNK_BYTES, Content};

/// A text, and parts that are to stand at places in it.
#[derive(Default)]
pub(crate) struct Spliced {
    pub(super) text: Vec<u8>,
    parts: Vec<Bytes>,
    splices: Vec<Splice>,
}

#[derive(Clone, Copy)]
pub(super) struct PartNumber(u32);

#[derive(Clone, Copy)]
struct Splice {
    offset_in_text: u32,
    part: PartNumber,
}

impl Spliced {
    pub(super) fn add_part(&mut self, part: Bytes) -> PartNumber {
        self.parts.push(part);
        PartNumber(self.parts.len() as u32 - 1)
    }

    /// Has the part stand at the present end of the text.
    pub(super) fn splice(&mut self, part: PartNumber) {
        self.splices.push(Splice { offset_in_text: self.text.len() as u32, part });
    }

    pub(super) fn into_vec(self) -> Vec<u8> {
        if self.splices.is_empty() {
            return self.text;
        }
        let mut whole = Vec::with_capacity(self.length());
        for piece in (0..).map_while(|index| self.piece(index)) {
            whole.extend_from_slice(piece);
        }
        whole
    }

    /// `parts_memory` is the size of what the parts are cut from, beyond themselves.
    pub fn into_content(self, parts_memory: usize) -> Content {
        let length = self.length();
        let memory = parts_memory + self.text.len() + size_of_val(&*self.parts) + size_of_val(&*self.splices);
        Content::of_chunks(
            Chunks { reply: self, piece: 0, offset_in_piece: 0, left: length },
            Some(length),
            memory,
        )
    }

    fn length(&self) -> usize {
        self.text.len() + self.splices.iter().map(|splice| self.part(splice).len()).sum::<usize>()
    }

    fn part(&self, splice: &Splice) -> &[u8] {
        &self.parts[splice.part.0 as usize]
    }

    /// Runs of the text take turns with the parts, so the even pieces are text.
    fn piece(&self, index: usize) -> Option<&[u8]> {
        let splice = self.splices.get(index / 2);
        if index % 2 == 1 {
            return splice.map(|splice| self.part(splice));
        }
        let start = match (index / 2).checked_sub(1) {
            Some(previous) => self.splices.get(previous)?.offset_in_text as usize,
            None => 0,
        };
        Some(&self.text[start..splice.map_or(self.text.len(), |splice| splice.offset_in_text as usize)])
    }
}

struct Chunks {
    reply: Spliced,
    piece: usize,
    offset_in_piece: usize,
    left: usize,
}

impl Iterator for Chunks {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let length = self.left.min(CHUNK_BYTES);
        let mut chunk = Vec::with_capacity(length);
        while chunk.len() < length {
            let rest = &self.reply.piece(self.piece)?[self.offset_in_piece..];
            let taken = rest.len().min(length - chunk.len());
            chunk.extend_from_slice(&rest[..taken]);
            self.offset_in_piece += taken;
            if taken == rest.len() {
                self.piece += 1;
                self.offset_in_piece = 0;
            }
        }
        self.left -= length;
        (length > 0).then(|| chunk.into())
    }
}

//! As much of Thrift's compact protocol as page headers and footers need.

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

pub(super) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(super) fn take_varint(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A value that Thrift can write by itself.
pub(super) trait Scalar {
    const KIND: u8;
    fn put(self, out: &mut Vec<u8>);
}

impl Scalar for i64 {
    const KIND: u8 = I64;
    fn put(self, out: &mut Vec<u8>) {
        put_varint(out, (self << 1 ^ self >> 63) as u64);
    }
}

impl Scalar for i32 {
    const KIND: u8 = I32;
    fn put(self, out: &mut Vec<u8>) {
        i64::from(self).put(out);
    }
}

impl Scalar for i8 {
    const KIND: u8 = BYTE;
    fn put(self, out: &mut Vec<u8>) {
        out.push(self as u8);
    }
}

impl Scalar for &[u8] {
    const KIND: u8 = BINARY;
    fn put(self, out: &mut Vec<u8>) {
        put_varint(out, self.len() as u64);
        out.extend_from_slice(self);
    }
}

/// Writes the fields of one struct. Their ids must rise, by 15 at most.
pub(super) struct Fields<'a> {
    out: &'a mut Vec<u8>,
    last_id: u8,
}

pub(super) fn put_struct(out: &mut Vec<u8>, fill: impl FnOnce(&mut Fields)) {
    fill(&mut Fields { out, last_id: 0 });
    out.push(0);
}

impl Fields<'_> {
    fn start(&mut self, id: u8, kind: u8) {
        debug_assert!((1..16).contains(&(id - self.last_id)));
        self.out.push((id - self.last_id) << 4 | kind);
        self.last_id = id;
    }

    fn start_list(&mut self, id: u8, kind: u8, len: usize) {
        self.start(id, LIST);
        self.out.push((len.min(15) as u8) << 4 | kind);
        if len >= 15 {
            put_varint(self.out, len as u64);
        }
    }

    pub fn put<T: Scalar>(&mut self, id: u8, value: T) -> &mut Self {
        self.start(id, T::KIND);
        value.put(self.out);
        self
    }

    pub fn flag(&mut self, id: u8, value: bool) -> &mut Self {
        self.start(id, if value { TRUE } else { FALSE });
        self
    }

    pub fn nest(&mut self, id: u8, fill: impl FnOnce(&mut Fields)) -> &mut Self {
        self.start(id, STRUCT);
        put_struct(self.out, fill);
        self
    }

    /// A union whose chosen member is an empty struct.
    pub fn choice(&mut self, id: u8, member: u8) -> &mut Self {
        self.nest(id, |union| {
            union.nest(member, |_| {});
        })
    }

    pub fn list<T: Scalar>(&mut self, id: u8, items: impl ExactSizeIterator<Item = T>) -> &mut Self {
        self.start_list(id, T::KIND, items.len());
        items.for_each(|item| item.put(self.out));
        self
    }

    pub fn flags(&mut self, id: u8, items: impl ExactSizeIterator<Item = bool>) -> &mut Self {
        self.start_list(id, TRUE, items.len());
        self.out.extend(items.map(|item| if item { TRUE } else { FALSE }));
        self
    }

    pub fn structs<T>(
        &mut self,
        id: u8,
        items: impl ExactSizeIterator<Item = T>,
        mut fill: impl FnMut(&mut Fields, T),
    ) -> &mut Self {
        self.start_list(id, STRUCT, items.len());
        items.for_each(|item| put_struct(self.out, |fields| fill(fields, item)));
        self
    }
}

/// The number of children of each node of the schema in a footer, in the order stored.
pub(super) fn schema_outline(mut footer: &[u8]) -> Option<Vec<u64>> {
    const SCHEMA: u64 = 2;
    const NUM_CHILDREN: u64 = 5;
    let input = &mut footer;
    let mut id = 0;
    loop {
        match next_field(input, &mut id)?? {
            LIST if id == SCHEMA => break,
            kind => skip(input, kind, 0)?,
        }
    }
    let (_, nodes) = list_header(input)?;
    let mut outline = Vec::new();
    for _ in 0..nodes {
        let (mut id, mut children) = (0, 0);
        while let Some(kind) = next_field(input, &mut id)? {
            match kind {
                I32 if id == NUM_CHILDREN => children = take_varint(input)? >> 1,
                _ => skip(input, kind, 0)?,
            }
        }
        outline.push(children);
    }
    Some(outline)
}

/// Takes a struct, and returns its numbers by their ids: `[id, 0]` for its own, and `[id, inner]` for
/// those of a struct in it.
pub(super) fn take_numbers(input: &mut &[u8]) -> Option<Vec<([u64; 2], u64)>> {
    let (mut numbers, mut path, mut depth) = (Vec::new(), [0; 2], 0);
    loop {
        match next_field(input, &mut path[depth])? {
            None if depth == 0 => return Some(numbers),
            None => (path[1], depth) = (0, 0),
            Some(STRUCT) if depth == 0 => depth = 1,
            Some(I32) => numbers.push((path, take_varint(input)? >> 1)),
            Some(kind) => skip(input, kind, 0)?,
        }
    }
}

/// The kind of the next field, or `Some(None)` at the end of the struct.
fn next_field(input: &mut &[u8], id: &mut u64) -> Option<Option<u8>> {
    let byte = *input.split_off_first()?;
    match byte {
        0 => return Some(None),
        1..16 => *id = take_varint(input)? >> 1,
        _ => *id = id.saturating_add(u64::from(byte >> 4)),
    }
    Some(Some(byte & 15))
}

fn list_header(input: &mut &[u8]) -> Option<(u8, u64)> {
    let byte = *input.split_off_first()?;
    let len = match byte >> 4 {
        15 => take_varint(input)?,
        len => len.into(),
    };
    Some((byte & 15, len))
}

fn skip(input: &mut &[u8], kind: u8, depth: u8) -> Option<()> {
    let bytes = match kind {
        _ if depth > 32 => return None,
        TRUE | FALSE => 0,
        BYTE => 1,
        DOUBLE => 8,
        I16 | I32 | I64 => take_varint(input).map(|_| 0)?,
        BINARY => take_varint(input)?.try_into().ok()?,
        LIST => {
            let (kind, len) = list_header(input)?;
            return (0..len).try_for_each(|_| skip(input, kind.max(BYTE), depth + 1));
        }
        STRUCT => {
            while let Some(kind) = next_field(input, &mut 0)? {
                skip(input, kind, depth + 1)?;
            }
            0
        }
        _ => return None,
    };
    input.split_off(..bytes).map(drop)
}

/// Whether a footer that is itself plain text belongs to a file with encrypted columns.
pub(super) fn names_encryption(mut footer: &[u8]) -> bool {
    const ENCRYPTION_ALGORITHM: u64 = 8;
    let mut id = 0;
    while let Some(Some(kind)) = next_field(&mut footer, &mut id) {
        if id == ENCRYPTION_ALGORITHM || skip(&mut footer, kind, 0).is_none() {
            break;
        }
    }
    id == ENCRYPTION_ALGORITHM
}

//! Puts a twin's segments into the kernel's cache of an inode, while the twin is still being measured.
//!
//! The kernel takes a page for valid once it is stored whole, or from its start up to the end of the file. A store past
//! that end moves it, and any other change of size drops all pages. So the inode starts out empty, and only whole pages
//! are stored until the true end is known.

use std::collections::BTreeMap;
use std::io;

use fuser::{INodeNo, Notifier};
use parking_lot::Mutex;

use crate::digest::Digest;
use crate::pipeline::{Layout, Segment};

pub(super) struct Prefill {
    pub inode: INodeNo,
    kernel: Notifier,
    /// The offset and key of each segment that was stored.
    stored: Mutex<Vec<(u64, Digest)>>,
    scraps: Mutex<Scraps>,
}

impl Prefill {
    pub fn new(kernel: Notifier, inode: INodeNo) -> Self {
        Self { inode, kernel, stored: Mutex::default(), scraps: Mutex::default() }
    }

    /// Segments may come in any order, and with gaps.
    pub fn store(&self, segment: &Segment, bytes: &[u8]) -> io::Result<()> {
        self.stored.lock().push((segment.offset, segment.key));
        let to_page = segment.offset.next_multiple_of(page_size() as u64) - segment.offset;
        let (before, rest) = bytes.split_at(bytes.len().min(to_page as usize));
        let (pages, after) = rest.split_at(rest.len() - rest.len() % page_size());
        if !pages.is_empty() {
            self.kernel.store(self.inode, segment.offset + to_page, pages)?;
        }
        for (offset, scrap) in [(segment.offset, before), (segment.end() - after.len() as u64, after)] {
            let page = self.scraps.lock().add(offset, scrap);
            if let Some(page) = page {
                self.kernel.store(self.inode, page_start(offset), &page)?;
            }
        }
        Ok(())
    }

    /// Whether it has stored something, and nothing that `layout` does not have in the same place.
    pub fn is_part_of(&self, layout: &Layout) -> bool {
        let has = |&(offset, key): &(u64, Digest)| {
            let at = layout.segments.binary_search_by_key(&offset, |segment| segment.offset);
            at.is_ok_and(|at| layout.segments[at].key == key)
        };
        let stored = self.stored.lock();
        !stored.is_empty() && stored.iter().all(has)
    }

    /// Adds the head and the tail, and leaves the inode with the twin's size.
    pub fn finish(&self, layout: &Layout) -> io::Result<()> {
        for (segment, bytes) in layout.segments.iter().filter_map(|segment| Some((segment, segment.held()?)))
        {
            self.store(segment, bytes)?;
        }
        let (size, start) = (layout.size(), page_start(layout.size()));
        let last_page = std::mem::take(&mut *self.scraps.lock()).joined(start);
        if size > start && start + last_page.len() as u64 == size {
            self.kernel.store(self.inode, start, &last_page)
        } else {
            self.extend_to(size)
        }
    }

    /// Nobody may have the inode open, since its last byte is wrong for a moment.
    pub fn extend_to(&self, size: u64) -> io::Result<()> {
        let Some(last) = size.checked_sub(1) else {
            return Ok(());
        };
        self.kernel.store(self.inode, last, &[0])?;
        self.kernel.inval_inode(self.inode, last as i64, 1)
    }
}

fn page_size() -> usize {
    rustix::param::page_size()
}

fn page_start(offset: u64) -> u64 {
    offset - offset % page_size() as u64
}

/// The ends of segments that share a page with others, by their offset.
#[derive(Default)]
struct Scraps(BTreeMap<u64, Vec<u8>>);

impl Scraps {
    /// Takes bytes that lie within one page, and gives that page back if they complete it.
    fn add(&mut self, offset: u64, bytes: &[u8]) -> Option<Vec<u8>> {
        if bytes.is_empty() {
            return None;
        }
        self.0.insert(offset, bytes.to_vec());
        let start = page_start(offset);
        let page = Some(self.joined(start)).filter(|page| page.len() == page_size())?;
        while let Some((&at, _)) = self.0.range(start..start + page.len() as u64).next() {
            self.0.remove(&at);
        }
        Some(page)
    }

    /// The page at `start`, up to its first gap.
    fn joined(&self, start: u64) -> Vec<u8> {
        let mut page = Vec::new();
        while page.len() < page_size()
            && let Some(scrap) = self.0.get(&(start + page.len() as u64))
        {
            page.extend_from_slice(scrap);
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_given_back_only_with_every_byte_of_it() {
        let (mut scraps, start) = (Scraps::default(), 3 * page_size() as u64);
        let page: Vec<u8> = (0..page_size()).map(|at| at as u8).collect();
        assert_eq!(scraps.add(start + page.len() as u64, b"next page"), None);
        for _ in 0..3 {
            assert_eq!(scraps.add(start + 100, &page[100..]), None);
            assert_eq!(scraps.add(start, &page[..99]), None);
        }
        assert_eq!(scraps.joined(start), page[..99]);
        assert_eq!(scraps.add(start + 99, &page[99..100]), Some(page));
        assert_eq!(scraps.0.len(), 1);
    }
}

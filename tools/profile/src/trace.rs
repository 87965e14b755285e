//! A trace in Chrome's JSON format, written as it grows. It has the form of an array, the only one
//! that Perfetto opens when its end is missing.

use std::fmt::Display;
use std::ops::Range;

use lighter_core::{Directive, Site};
use lighter_os::output::Output;
use lighter_tool_api::tool::{Call, Caller};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use crate::options::save;
use crate::report::Label;
use crate::table::{RowId, Table};
use crate::timeline::{Activity, Span};

/// Events are written when there are so many bytes of them, or the oldest is so old.
const BUFFER_BYTES: usize = 64 << 10;
const BUFFER_NS: u64 = 1_000_000_000;
/// The tracks of device queues have numbers above those of all threads.
const FIRST_QUEUE: u32 = 1 << 23;

pub struct Trace {
    /// `None` once a write has failed.
    output: Option<Output>,
    buffer: Events,
    written_at: u64,
    process: u32,
    threads: FxHashSet<u32>,
    /// Each queue's device, and when it was last busy. Constructs that overlap get different ones.
    queues: Vec<(usize, u64)>,
    /// The thread of the construct or routine that is being added, its time and its queue.
    current: (u32, Range<u64>, Option<u32>),
    /// What is the same in each event of a directive, and in each of a row.
    constructs: FxHashMap<(Site, Caller), String>,
    operations: FxHashMap<(RowId, Activity), String>,
}

/// Text that is yet to be written. Nearly all of a trace's cost is here, so it avoids `format!`.
struct Events {
    bytes: Vec<u8>,
    /// How each event starts.
    opening: String,
}

impl Events {
    fn open(&mut self) -> &mut Self {
        self.bytes.extend(self.opening.as_bytes());
        self
    }

    #[inline]
    fn text(&mut self, text: &str) -> &mut Self {
        self.bytes.extend(text.as_bytes());
        self
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    /// Nanoseconds, as microseconds.
    fn time(&mut self, ns: u64) -> &mut Self {
        let digits = [ns / 100, ns / 10, ns].map(|part| b'0' + (part % 10) as u8);
        self.number(ns / 1000).text(".").bytes.extend(digits);
        self
    }

    /// A span of time, which the caller names and closes.
    fn slice(&mut self, track: u32, time: &Range<u64>) -> &mut Self {
        self.open().text(r#""tid":"#).number(track.into());
        self.text(r#","ph":"X","ts":"#).time(time.start);
        self.text(r#","dur":"#).time(time.end.saturating_sub(time.start))
    }

    fn name_track(&mut self, track: u32, name: &str) {
        self.open().text(r#""tid":"#).number(track.into());
        self.text(r#","ph":"M","name":"thread_name","args":{"name":""#).text(name).text(r#""}}"#);
    }
}

fn quoted(text: impl Display) -> Value {
    text.to_string().into()
}

impl Trace {
    pub fn new(output: Output, title: &str) -> Self {
        let (process, name) = (std::process::id(), quoted(title));
        let head = format!(
            r#"[
{{"pid":{process},"ph":"M","name":"process_name","args":{{"name":{name}}}}}"#
        );
        let (threads, queues, current, constructs, operations) = Default::default();
        let buffer = Events { bytes: head.into(), opening: format!(",\n{{\"pid\":{process},") };
        let (output, written_at) = (Some(output), 0);
        Self {
            output,
            buffer,
            written_at,
            process,
            threads,
            queues,
            current,
            constructs,
            operations,
        }
    }

    /// Another library may come to lie at their addresses.
    pub fn forget_sites(&mut self) {
        self.constructs.clear();
    }

    pub fn construct(&mut self, call: Call, table: &mut Table, time: Range<u64>) {
        self.begin(time);
        self.buffer.text(self.constructs.entry((call.site, call.caller)).or_insert_with(|| {
            let name = match call.directive {
                Directive::Target => "target",
                Directive::Enter => "enter data",
                Directive::Exit => "exit data",
                Directive::Update => "update",
            };
            let place = table.place(call.site, call.caller).short();
            format!("{}}}", quoted(format_args!("{name} {place}")))
        }));
    }

    pub fn routine(&mut self, label: &Label, time: Range<u64>) {
        self.begin(time);
        self.buffer.text("\"").text(label.variable.as_deref().unwrap_or_default()).text("\"}");
    }

    /// Writes a thread's event, up to its name.
    fn begin(&mut self, time: Range<u64>) {
        thread_local! {
            // SAFETY: it has no preconditions.
            static THREAD: u32 = unsafe { libc::gettid() } as u32;
        }
        let thread = THREAD.with(|&thread| thread);
        if self.buffer.bytes.len() >= BUFFER_BYTES || time.end > self.written_at + BUFFER_NS {
            self.flush();
            self.written_at = time.end;
        }
        if self.threads.insert(thread) {
            self.buffer.name_track(thread, &format!("thread {thread}"));
        }
        self.buffer.slice(thread, &time).text(r#","cat":"host","name":"#);
        self.current = (thread, time, None);
    }

    pub fn operation(&mut self, span: &Span, row: RowId, label: &Label) {
        let (category, track) = match span.activity {
            Activity::Allocate => ("allocate", self.current.0),
            Activity::Kernel => ("kernel", self.queue(span.device)),
            Activity::ToDevice => ("to device", self.queue(span.device)),
            Activity::FromDevice => ("from device", self.queue(span.device)),
            Activity::Across => ("between devices", self.queue(span.device)),
        };
        let fields = self.operations.entry((row, span.activity)).or_insert_with(|| {
            let place = label.place.short();
            let name =
                quoted(format_args!("{category} {}", label.variable.as_ref().unwrap_or(&place)));
            let place = quoted(place);
            format!(r#","cat":"{category}","name":{name},"args":{{"place":{place},"bytes":"#)
        });
        self.buffer.slice(track, &span.time).text(fields).number(span.cost.bytes).text("}}");
        if self.buffer.bytes.len() >= 2 * BUFFER_BYTES {
            self.flush();
        }
    }

    pub fn level(&mut self, device: usize, time: u64, bytes: u64) {
        self.buffer.open().text(r#""ph":"C","ts":"#).time(time);
        self.buffer.text(r#","name":"device "#).number(device as u64);
        self.buffer.text(r#" memory","args":{"bytes":"#).number(bytes).text("}}");
    }

    pub fn finish(mut self) {
        self.buffer.text("\n]\n");
        self.flush();
    }

    fn queue(&mut self, device: usize) -> u32 {
        let (_, Range { start, end }, None) = self.current else {
            return self.current.2.unwrap_or(0);
        };
        let idle = self.queues.iter().position(|&(owner, busy)| owner == device && busy <= start);
        let index = idle.unwrap_or_else(|| {
            let number = self.queues.iter().filter(|queue| queue.0 == device).count();
            let track = FIRST_QUEUE + self.queues.len() as u32;
            self.buffer.name_track(track, &format!("device {device} queue {number}"));
            self.queues.push((device, 0));
            self.queues.len() - 1
        });
        self.queues[index].1 = end;
        *self.current.2.insert(FIRST_QUEUE + index as u32)
    }

    /// The child of a `fork` has a copy of the buffer, and writes nothing.
    fn flush(&mut self) {
        if std::process::id() == self.process {
            self.output.take_if(|output| !save(output, &self.buffer.bytes));
        }
        self.buffer.bytes.clear();
    }
}

//! A trace in Chrome's JSON format, written as it grows.

use std::fmt::{Arguments, Display, Formatter};
use std::io::Write;
use std::ops::Range;

use lighter_core::Directive;
use lighter_host::source;
use lighter_host::tool::Reached;
use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::options::Output;
use crate::table::{Origin, Row};
use crate::timeline::{Activity, Span};

/// Events are written when there are so many bytes of them, or the oldest is so old.
const BUFFER_BYTES: usize = 64 << 10;
const BUFFER_NS: u64 = 1_000_000_000;
/// The tracks of device queues have numbers above those of all threads.
const FIRST_QUEUE: u32 = 1 << 23;

pub struct Trace {
    /// `None` once a write has failed.
    output: Option<Output>,
    buffer: Vec<u8>,
    written_at: u64,
    process: u32,
    threads: FxHashSet<i32>,
    /// Each queue's device, and when it was last busy. Constructs that overlap get different ones.
    queues: Vec<(usize, u64)>,
    /// The thread of the construct or routine that is being added, its time and its queue.
    current: (i32, Range<u64>, Option<u32>),
}

/// Nanoseconds, written as microseconds.
struct Micro(u64);

impl Display for Micro {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

fn quoted(text: impl Display) -> Value {
    text.to_string().into()
}

impl Trace {
    pub fn new(output: Output, title: &str) -> Self {
        let (process, name) = (std::process::id(), quoted(title));
        let head = format!(
            r#"{{"displayTimeUnit":"ns","traceEvents":[
{{"pid":{process},"ph":"M","name":"process_name","args":{{"name":{name}}}}}"#
        );
        let (threads, queues, current) = Default::default();
        Self {
            output: Some(output),
            buffer: head.into(),
            written_at: 0,
            process,
            threads,
            queues,
            current,
        }
    }

    pub fn construct(&mut self, reached: &Reached<'_>, time: Range<u64>) {
        let name = match reached.call.directive {
            Directive::Target => "target",
            Directive::Enter => "enter data",
            Directive::Exit => "exit data",
            Directive::Update => "update",
        };
        match source::location(reached.call.site) {
            at if at.is_known() => self.begin(quoted(format_args!("{name} {at}")), time),
            _ => self.begin(quoted(name), time),
        }
    }

    pub fn routine(&mut self, row: &Row, time: Range<u64>) {
        self.begin(row.subject.variable().into(), time);
    }

    fn begin(&mut self, name: Value, time: Range<u64>) {
        thread_local! {
            // SAFETY: it has no preconditions.
            static THREAD: i32 = unsafe { libc::gettid() };
        }
        let thread = THREAD.with(|&thread| thread);
        if self.buffer.len() >= BUFFER_BYTES || time.end > self.written_at + BUFFER_NS {
            self.flush();
            self.written_at = time.end;
        }
        if self.threads.insert(thread) {
            self.name_track(thread as u32, format_args!("thread {thread}"));
        }
        self.slice(thread as u32, &time, format_args!(r#""cat":"host","name":{name}"#));
        self.current = (thread, time, None);
    }

    pub fn operation(&mut self, span: &Span, row: &Row) {
        let (category, track) = match span.activity {
            Activity::Allocate => ("allocate", self.current.0 as u32),
            Activity::Kernel => ("kernel", self.queue(span.device)),
            Activity::ToDevice => ("to device", self.queue(span.device)),
            Activity::FromDevice => ("from device", self.queue(span.device)),
            Activity::Across => ("between devices", self.queue(span.device)),
        };
        let place = match &row.origin {
            Origin::Line(place) => place.short(),
            Origin::Code(caller) => format!("{:#x}", caller.0),
        };
        let name = quoted(format_args!("{category} {}", row.subject.variable().unwrap_or(&place)));
        let (place, bytes) = (quoted(place), span.cost.bytes);
        let rest = format_args!(
            r#""cat":"{category}","name":{name},"args":{{"place":{place},"bytes":{bytes}}}"#
        );
        self.slice(track, &span.time, rest);
        if self.buffer.len() >= 2 * BUFFER_BYTES {
            self.flush();
        }
    }

    pub fn level(&mut self, device: usize, time: u64, bytes: u64) {
        let time = Micro(time);
        self.event(format_args!(
            r#""ph":"C","ts":{time},"name":"device {device} memory","args":{{"bytes":{bytes}}}"#
        ));
    }

    pub fn finish(mut self) {
        self.buffer.extend(b"\n]}\n");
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
            self.name_track(track, format_args!("device {device} queue {number}"));
            self.queues.push((device, 0));
            self.queues.len() - 1
        });
        self.queues[index].1 = end;
        *self.current.2.insert(FIRST_QUEUE + index as u32)
    }

    fn name_track(&mut self, track: u32, name: Arguments<'_>) {
        self.event(format_args!(
            r#""tid":{track},"ph":"M","name":"thread_name","args":{{"name":"{name}"}}"#
        ));
    }

    fn slice(&mut self, track: u32, time: &Range<u64>, rest: Arguments<'_>) {
        let (start, length) = (Micro(time.start), Micro(time.end.saturating_sub(time.start)));
        self.event(format_args!(r#""tid":{track},"ph":"X","ts":{start},"dur":{length},{rest}"#));
    }

    fn event(&mut self, fields: Arguments<'_>) {
        _ = write!(self.buffer, ",\n{{\"pid\":{},{fields}}}", self.process);
    }

    /// The child of a `fork` has a copy of the buffer, and writes nothing.
    fn flush(&mut self) {
        if let Some(output) = self.output.as_mut().filter(|_| std::process::id() == self.process)
            && let Err(error) = output.file.write_all(&self.buffer)
        {
            output.complain(&error);
            self.output = None;
        }
        self.buffer.clear();
    }
}

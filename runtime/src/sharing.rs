//! Keeps the copies of a variable in step when several images define it.
//!
//! With `inline int g;` under `declare target` in two libraries, the host has one `g`, but each
//! image's code uses a `g` of its own, and only one of those is in the table. So an image's replica
//! takes the mapped value before a kernel, and afterwards the bytes that changed go back. Kernels of
//! one image run together, and the images take turns, so that atomic updates are not lost.

use lighter_core::device::Batch;
use lighter_core::{DeviceAddr, DeviceError};
use lighter_os::lock::back_off;

use crate::device::Device;
use crate::lock;

type Result<T = ()> = std::result::Result<T, DeviceError>;

/// An image's own copy of a variable, and the one in the table.
#[derive(Clone, Copy)]
pub(crate) struct Replica {
    pub own: DeviceAddr,
    pub mapped: DeviceAddr,
    pub size: usize,
}

/// Which library may run kernels on a device.
#[derive(Default)]
pub(crate) struct Turns {
    current: Option<Turn>,
    /// The library that has waited longest. No other's kernel starts, or it might wait for ever.
    next: Option<usize>,
}

/// The library whose kernels are running.
struct Turn {
    library: usize,
    kernels: usize,
    variables: Vec<ActiveReplica>,
}

/// A replica that holds the mapped value, for as long as its library's turn lasts.
struct ActiveReplica {
    replica: Replica,
    /// What both held when they were last in step.
    common: Vec<u8>,
    /// What the image's constructors left in it, and its destructors are to find.
    initial: Vec<u8>,
}

impl Device {
    /// Does a batch whose kernel is in a library that shares variables. `run` does the launch.
    pub(crate) fn run_sharing(
        &self,
        library: usize,
        batch: &Batch<'_>,
        run: impl FnOnce(&Batch<'_>) -> Result,
    ) -> Result {
        let Batch { launch, downloads, .. } = *batch;
        self.accelerator().run(&Batch { launch: None, downloads: &[], ..*batch })?;
        self.begin_turn(library)?;
        let ran = run(&Batch { launch, ..Batch::default() });
        ran.and(self.end_turn())?;
        self.accelerator().run(&Batch { downloads, ..Batch::default() })
    }

    fn begin_turn(&self, library: usize) -> Result {
        let mut round = 0u32;
        while !self.try_to_begin_turn(library)? {
            back_off(round);
            round = round.saturating_add(1);
        }
        Ok(())
    }

    fn try_to_begin_turn(&self, library: usize) -> Result<bool> {
        let Turns { current, next } = &mut *lock(&self.turns);
        let is_taken = current.as_ref().is_some_and(|turn| turn.library != library);
        if *next.get_or_insert(library) != library || is_taken {
            return Ok(false);
        }
        *next = None;
        match current {
            Some(turn) => {
                for ActiveReplica { replica, common, .. } in &mut turn.variables {
                    // SAFETY: a program closes no library whose variables a running kernel uses.
                    unsafe { self.copy_changes(replica.mapped, replica.own, common) }?;
                }
                turn.kernels += 1;
            }
            free => *free = Some(Turn { library, kernels: 1, variables: self.activate(library)? }),
        }
        Ok(true)
    }

    fn activate(&self, library: usize) -> Result<Vec<ActiveReplica>> {
        let activate = |replica @ Replica { own, mapped, size }| {
            // SAFETY: `symbols` lists only variables of loaded images, and is locked.
            unsafe {
                let initial = self.unwatched.download(own, size)?;
                let common = self.unwatched.download(mapped, size)?;
                self.unwatched.upload(&[(own, &common)])?;
                Ok(ActiveReplica { replica, common, initial })
            }
        };
        let symbols = lock(&self.symbols);
        symbols.shared_by(library).filter(|it| it.own != it.mapped).map(activate).collect()
    }

    fn end_turn(&self) -> Result {
        let current = &mut lock(&self.turns).current;
        let Some(turn) = current else { return Ok(()) };
        turn.kernels -= 1;
        for ActiveReplica { replica, common, .. } in &mut turn.variables {
            // SAFETY: a program closes no library whose variables a running kernel uses.
            unsafe { self.copy_changes(replica.own, replica.mapped, common) }?;
        }
        current.take_if(|turn| turn.kernels == 0).map_or(Ok(()), |turn| self.restore(turn))
    }

    fn restore(&self, turn: Turn) -> Result {
        turn.variables
            .iter()
            // SAFETY: the bytes came from there, and a library stays loaded during its turn.
            .try_for_each(|it| unsafe { self.unwatched.upload(&[(it.replica.own, &it.initial)]) })
    }

    /// In the child of a `fork`, ends the turn of threads that it does not have.
    pub(crate) fn forget_running_kernels(&self) {
        let Turns { current, .. } = std::mem::take(&mut *lock(&self.turns));
        let turn = current.filter(|_| !self.capabilities.remote);
        // Copies on the simulator do not fail.
        _ = turn.map(|turn| self.restore(turn));
    }

    /// Gives an image's copy the value of the mapped one.
    ///
    /// # Safety
    /// Both are in loaded images.
    pub(crate) unsafe fn refresh(&self, Replica { own, mapped, size }: Replica) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.unwatched.upload(&[(own, &self.unwatched.download(mapped, size)?)]) }
    }

    /// Copies the bytes at `from` that differ from `common`, which then has them too. Others may
    /// have changed at `to`, as when a kernel writes through a pointer to the mapped copy.
    ///
    /// # Safety
    /// Both are variables of loaded images, of the size of `common`.
    unsafe fn copy_changes(
        &self,
        from: DeviceAddr,
        to: DeviceAddr,
        common: &mut Vec<u8>,
    ) -> Result {
        // SAFETY: the caller's promise.
        let now = unsafe { self.unwatched.download(from, common.len()) }?;
        if now == *common {
            return Ok(());
        }
        let (mut uploads, mut at) = (Vec::new(), 0);
        let run = |at, same| (at..now.len()).take_while(|&i| (now[i] == common[i]) == same).count();
        while at < now.len() {
            at += run(at, true);
            let size = run(at, false);
            uploads.extend((size > 0).then(|| (to.offset(at), &now[at..][..size])));
            at += size;
        }
        // SAFETY: the caller's promise.
        unsafe { self.unwatched.upload(&uploads) }?;
        *common = now;
        Ok(())
    }
}

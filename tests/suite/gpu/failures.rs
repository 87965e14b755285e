//! A failure at each driver call in turn.

use lighter_core::HostAddr;
use lighter_core::device::Route;
use lighter_core::strided::{Dim, Strided};
use lighter_device_api::{Accelerator, Error, HostKind};

use super::bench::{Bench, Buffer, job, polled, send};
use super::on_each;

on_each!(each_failure_is_named_and_leaks_nothing, an_unknown_code_is_an_error);
on_each!([hsa = Amd]: a_copy_that_fails_later_is_an_error);

/// Uses every kind of driver call, and checks the results if it gets that far.
fn scenario(bench: &Bench, device: &dyn Accelerator, peer: &dyn Accelerator) -> Result<(), Error> {
    device.start().and_then(|_| peer.start())?;
    let module = bench.load(device)?;
    let (add, sum) =
        (module.kernel(&bench.kernel_name("add"))?, module.kernel(&bench.kernel_name("sum"))?);
    let (room, mut data) = (Buffer::new(device, 5 << 20)?, [1, 2]);
    job(&room, (add.id, 1), &mut data, |batch| polled(device, batch))?;
    assert_eq!(job(&room, (sum.id, 2), &mut data, |batch| device.run(batch))?, 17);

    let column = [5u64, 6];
    let (host, dims) =
        (send(&column, room.at).host, &[Dim { count: 2, from_pitch: 8, to_pitch: 16 }]);
    device.fill(room.at.offset(1).range(30), 0)?;
    device.copy(Route::Upload { from: host, to: room.at }, &Strided { run: 8, dims })?;
    let copy = Buffer::new(peer, 24)?;
    peer.copy(Route::Across { from: room.at, to: copy.at }, &Strided::contiguous(24))?;
    assert_eq!(copy.read()?, [5u64, 0, 6].map(u64::to_ne_bytes).as_flattened());
    assert_eq!(room.read()?[16], 6);

    let memory = device.host_memory().unwrap();
    assert!(memory.free_host(memory.allocate_host(HostKind::Managed, 8)?));
    memory.pin(HostAddr(host.0).range(16))?;
    assert!(memory.unpin(host));
    device.interop(true)?.unwrap().wait()?;
    module.destruct()
}

fn each_failure_is_named_and_leaks_nothing(bench: &Bench) {
    let named = regex_lite::Regex::new(r"^(cu|hsa_|ze)\w+ failed: .+ \(code \d+\)").unwrap();
    let mut errors = 0;
    for call in 1.. {
        bench.set(c"fail", bench.get(c"calls") + call);
        let mut result = Ok(());
        let [failed] = bench.count([c"failed"], || {
            result = bench.discover().and_then(|devices| {
                let result = scenario(bench, &*devices[0], &*devices[1]);
                devices.iter().for_each(|device| device.trim());
                result
            });
        });
        assert_eq!(bench.get(c"live"), 0, "after call {call}: {result:?}");
        match result {
            Err(error) => {
                assert!(failed == 1 && named.is_match(&error.to_string()), "{call}: {error}")
            }
            Ok(()) if failed == 0 => break,
            // What failed gave something back, or had another way.
            Ok(()) => continue,
        }
        errors += 1;
    }
    assert!(errors > 100, "{errors}");
}

fn an_unknown_code_is_an_error(bench: &Bench) {
    let [device, _] = bench.devices();
    bench.set(c"code", 123_456);
    bench.set(c"fail", bench.get(c"calls") + 1);
    let error = Buffer::new(device, 8).err().unwrap().to_string();
    assert!(error.ends_with(" failed: unknown error (code 123456)"), "{error}");
}

fn a_copy_that_fails_later_is_an_error(bench: &Bench) {
    let [device, _] = bench.devices();
    let module = bench.load(device).unwrap();
    let add = module.kernel(&bench.kernel_name("add")).unwrap().id;
    let (room, mut data) = (Buffer::new(device, 256).unwrap(), [1]);
    bench.set(c"bad_copy", 1);
    let error = job(&room, (add, 1), &mut data, |batch| device.run(batch)).unwrap_err();
    assert!(error.to_string().contains("the copy engine reported an error") && data == [1]);
    job(&room, (add, 1), &mut data, |batch| device.run(batch)).unwrap();
    assert_eq!(data, [8]);
}

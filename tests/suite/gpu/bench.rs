//! A back end in the test's own process, on its double.

use std::alloc::Layout;
use std::env;
use std::ffi::{CStr, CString, c_char};
use std::path::Path;

use lighter_core::device::{Batch, Convention, KernelId, Launch, Patch, Transfer};
use lighter_core::geometry::Grid;
use lighter_core::{DeviceAddr, DeviceError, DeviceRange, HostAddr};
use lighter_device_api::{Accelerator, Backend, Devices, Error, Module};
use lighter_gpu::library;
use lighter_image::container::Container;
use lighter_image::{Image, elf};
use lighter_tests::{Clang, Finish, Vendor, command};
use object::{Object, ObjectSection};

pub const KERNELS: &str = "fixtures/gpu/kernels.c";

/// Runs `test` in a process of its own, where the double is the driver and has counted nothing.
pub fn isolated(vendor: Vendor, test: fn(&Bench)) {
    if env::var_os("DOUBLE_PATH").is_some() {
        let image = image_of(&vendor.build(Clang::V22, KERNELS).compile());
        return test(&Bench { vendor, image });
    }
    let mut child = command(env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    vendor.install(&mut child, &vendor.twins(Clang::V22.twin(KERNELS)));
    child.finish().succeeds().prints("1 passed");
}

/// The first device image of a program.
pub fn image_of(program: &Path) -> Vec<u8> {
    let bytes = std::fs::read(program).unwrap();
    let file = elf::parse(&bytes).unwrap();
    let section = file.section_by_name(".llvm.offloading").unwrap();
    Container::parse(section.data().unwrap()).unwrap().entries[0].image.to_vec()
}

pub struct Bench {
    pub vendor: Vendor,
    /// That of [`KERNELS`].
    pub image: Vec<u8>,
}

impl Bench {
    pub fn backend(&self) -> Backend {
        match self.vendor {
            Vendor::Nvidia => lighter_cuda::BACKEND,
            Vendor::Amd => lighter_hsa::BACKEND,
            Vendor::Intel => lighter_level_zero::BACKEND,
        }
    }

    pub fn discover(&self) -> Result<Devices, Error> {
        // SAFETY: the tests give the devices only valid addresses.
        unsafe { (self.backend().discover)() }
    }

    /// The double's two devices, started.
    pub fn devices(&self) -> [&'static dyn Accelerator; 2] {
        let devices = self.discover().unwrap().leak();
        devices.iter().for_each(|device| assert!(device.start().unwrap().remote));
        [&*devices[0], &*devices[1]]
    }

    pub fn load(&self, device: &dyn Accelerator) -> Result<Box<dyn Module>, Error> {
        let module = device.load(&Image::parse(&self.image)?)?;
        module.construct().map(|()| module)
    }

    /// The name of the kernel in this function of [`KERNELS`].
    pub fn kernel_name(&self, function: &str) -> CString {
        let pattern = format!(r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_{function}_l\d+");
        let text = String::from_utf8_lossy(&self.image);
        CString::new(regex_lite::Regex::new(&pattern).unwrap().find(&text).unwrap().as_str())
            .unwrap()
    }

    /// One of the double's counters or settings.
    pub fn get(&self, name: &CStr) -> i64 {
        // SAFETY: that is its type.
        unsafe {
            control::<unsafe extern "C" fn(*const c_char) -> i64>("double_get")(name.as_ptr())
        }
    }

    pub fn set(&self, name: &CStr, value: i64) {
        // SAFETY: that is its type.
        unsafe {
            control::<unsafe extern "C" fn(*const c_char, i64)>("double_set")(name.as_ptr(), value)
        }
    }

    /// How much `work` adds to each of these counters.
    pub fn count<const N: usize>(&self, names: [&CStr; N], work: impl FnOnce()) -> [i64; N] {
        let before = names.map(|name| self.get(name));
        work();
        std::array::from_fn(|i| self.get(names[i]) - before[i])
    }
}

unsafe fn control<F: Copy>(name: &str) -> F {
    let double = library::open(&env::var("DOUBLE_PATH").unwrap()).unwrap();
    // SAFETY: the caller names the type.
    unsafe { library::function(double, name) }.unwrap()
}

/// Device memory, which dropping frees.
pub struct Buffer<'a> {
    device: &'a dyn Accelerator,
    layout: Layout,
    pub at: DeviceAddr,
}

impl<'a> Buffer<'a> {
    pub fn new(device: &'a dyn Accelerator, size: usize) -> Result<Self, DeviceError> {
        let layout = Layout::from_size_align(size, 16).unwrap();
        Ok(Self { device, layout, at: device.allocate(layout)? })
    }

    pub fn holding<T>(device: &'a dyn Accelerator, items: &[T]) -> Result<Self, DeviceError> {
        let buffer = Self::new(device, size_of_val(items))?;
        device.run(&Batch { uploads: &[send(items, buffer.at)], ..Batch::default() })?;
        Ok(buffer)
    }

    pub fn range(&self) -> DeviceRange {
        self.at.range(self.layout.size())
    }

    pub fn read(&self) -> Result<Vec<u8>, DeviceError> {
        let mut bytes = vec![0; self.layout.size()];
        self.device.run(&Batch { downloads: &[fetch(&mut bytes, self.at)], ..Batch::default() })?;
        Ok(bytes)
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.device.free(self.at, self.layout);
    }
}

pub fn send<T>(items: &[T], device: DeviceAddr) -> Transfer {
    Transfer {
        host: HostAddr(items.as_ptr().expose_provenance()),
        device,
        size: size_of_val(items),
    }
}

pub fn fetch<T>(items: &mut [T], device: DeviceAddr) -> Transfer {
    let size = size_of_val(items);
    Transfer { host: HostAddr(items.as_mut_ptr().expose_provenance()), device, size }
}

pub fn launch(kernel: KernelId, arguments: &[usize]) -> Launch<'_> {
    Launch::new(kernel, Grid::linear(3, 64), Convention::EnvironmentFirst, arguments)
}

/// Gives `run` the batch that maps a job, its data and a total into `room`, launches `kernel` on
/// the first `parameters` of the job and the total, and fetches the results. Returns the total.
pub fn job<E>(
    room: &Buffer<'_>,
    (kernel, parameters): (KernelId, usize),
    data: &mut [i64],
    run: impl FnOnce(&Batch<'_>) -> Result<(), E>,
) -> Result<i64, E> {
    let (job, mut total) = ([0, data.len()], [0i64]);
    let [job_at, total_at, data_at] = [0, 32, 64].map(|offset| room.at.offset(offset));
    run(&Batch {
        uploads: &[send(data, data_at), send(&job, job_at), send(&total, total_at)],
        patches: &[Patch { at: job_at, value: data_at }],
        fresh: &[room.range()],
        launch: Some(launch(kernel, &[job_at.0, total_at.0][..parameters])),
        downloads: &[fetch(data, data_at), fetch(&mut total, total_at)],
    })?;
    Ok(total[0])
}

pub fn random_bytes(random: &mut fastrand::Rng, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    random.fill(&mut bytes);
    bytes
}

/// Starts a batch and polls it to its end.
pub fn polled(device: &dyn Accelerator, batch: &Batch<'_>) -> Result<(), DeviceError> {
    let mut running = device.begin(batch)?;
    while let Some(batch) = running {
        running = batch.poll()?;
    }
    Ok(())
}

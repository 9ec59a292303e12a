// Package sim is a machine for the real broker to run on in tests: a disk that
// fails, fills up and loses power, and connections that can be cut. Its tests
// are the seeded simulation.
package sim

import (
	"errors"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// An Op is a kind of file operation.
type Op string

// The operations that a fault can strike.
const (
	Create  Op = "create"
	Open    Op = "open"
	Read    Op = "read"
	Write   Op = "write"
	Sync    Op = "sync"
	SyncDir Op = "sync folder"
	Rename  Op = "rename"
	Remove  Op = "remove"
	MakeDir Op = "make folder"
	List    Op = "list"
	Stat    Op = "stat"
	Close   Op = "close"
)

// A Fault is what happens in place of an operation. A write is done in part first.
type Fault string

// The faults.
const (
	None Fault = ""
	// IOError fails the operation. After a failed sync, as on Linux, the pages
	// can still be read but are never written.
	IOError Fault = "I/O error"
	// Skip reports a sync as done that is not.
	Skip Fault = "skip"
	// Kill ends the process and leaves the page cache.
	Kill Fault = "kill"
	// PowerLoss keeps, of all that was not synced, a random choice of sectors
	// and of names.
	PowerLoss Fault = "power loss"
)

const (
	pageBytes   = 4 << 10
	sectorBytes = 512
)

var errDead = errors.New("the process has died")

// A Disk is Pebble's crashable file system with a size, torn sectors and failed
// syncs. One process at a time uses it, through a Mount.
type Disk struct {
	mu           sync.Mutex
	strike       func(Op, string) Fault
	rand         *rand.Rand
	mem          *vfs.MemFS
	mount        *Mount
	files        map[string]*inode
	total, other int64 // other is what other programs use
	shortWrites  int
}

// An inode is what the Disk knows of a file beyond its contents.
type inode struct {
	size int64
	// What the medium holds of pages that wait for a sync, and of those whose
	// sync has failed, by offset.
	dirty, forgotten map[int64][]byte
}

func newInode(size int64) *inode {
	return &inode{size: size, dirty: map[int64][]byte{}, forgotten: map[int64][]byte{}}
}

// NewDisk returns an empty disk of the given size.
func NewDisk(seed uint64, size int64) *Disk {
	return &Disk{rand: rand.New(rand.NewPCG(seed, 0)), mem: vfs.NewCrashableMem(), files: map[string]*inode{}, total: size}
}

// SetFaults has strike choose each operation's fault. It must not use the Disk.
func (d *Disk) SetFaults(strike func(op Op, path string) Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.strike = strike
}

func (d *Disk) used() (n int64) {
	for _, f := range d.files {
		n += f.size
	}
	return n
}

func (d *Disk) free() int64 { return max(0, d.total-d.other-d.used()) }

// ShortWrites returns how many writes have found too little space.
func (d *Disk) ShortWrites() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.shortWrites
}

// Leave has other programs take or give back space, so that this much is free.
func (d *Disk) Leave(free int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.other = max(0, d.total-d.used()-free)
}

// A Mount is the Disk as one process sees it. Once that has died, everything fails.
type Mount struct {
	vfs.FS
	disk *Disk
	died chan struct{}
}

// Mount starts a process, and kills the one before.
func (d *Disk) Mount() *Mount {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.mount != nil && !d.mount.dead() {
		d.mount.crash(Kill)
	}
	d.mount = &Mount{FS: d.mem, disk: d, died: make(chan struct{})}
	return d.mount
}

// Died is closed at the instant of a Kill or PowerLoss.
func (m *Mount) Died() <-chan struct{} { return m.died }

func (m *Mount) dead() bool {
	select {
	case <-m.died:
		return true
	default:
		return false
	}
}

// Crash strikes with Kill or PowerLoss between two operations.
func (m *Mount) Crash(fault Fault) {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if !m.dead() {
		m.crash(fault)
	}
}

func (m *Mount) crash(fault Fault) {
	close(m.died)
	if fault == PowerLoss {
		m.disk.losePower()
	}
}

// do runs an operation, or its fault. If the fault strikes, partly runs first
// unless it is nil.
func (m *Mount) do(op Op, path string, whole func() error, partly func(Fault)) error {
	d := m.disk
	if op == Sync || op == SyncDir {
		defer runtime.Gosched() // a sync takes long enough for others to get on
		runtime.Gosched()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if m.dead() {
		return errDead
	}
	fault := None
	if d.strike != nil {
		fault = d.strike(op, path)
	}
	switch fault {
	case None:
		return whole()
	case Skip:
		return nil
	}
	if partly != nil {
		partly(fault)
	}
	if fault == IOError {
		return syscall.EIO
	}
	m.crash(fault)
	return errDead
}

func (d *Disk) losePower() {
	percent := []int{0, 30, 70, 100}[d.rand.IntN(4)]
	d.mem = d.mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rand.New(rand.NewPCG(d.rand.Uint64(), 0))})
	before := d.files
	d.files = map[string]*inode{}
	d.survey("/", before)
}

// survey finds the files that have survived a power loss, and tears their pages.
// The clone is in memory and nobody else has it, so nothing here can fail.
func (d *Disk) survey(dir string, before map[string]*inode) {
	names, _ := d.mem.List(dir)
	for _, name := range slices.Sorted(slices.Values(names)) {
		path := d.mem.PathJoin(dir, name)
		info, _ := d.mem.Stat(path)
		if info.IsDir() {
			d.survey(path, before)
			continue
		}
		d.files[path] = newInode(info.Size())
		if old := before[path]; old != nil {
			d.files[path].size = old.size
			d.tear(path, old, info.Size())
		}
	}
}

func (d *Disk) tear(path string, n *inode, size int64) {
	file, _ := d.mem.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	defer file.Close()
	undo := func(old []byte, offset int64) {
		if offset < size {
			_, _ = file.WriteAt(old[:min(int64(len(old)), size-offset)], offset)
		}
	}
	for offset, old := range n.forgotten {
		undo(old, offset)
	}
	for _, offset := range slices.Sorted(maps.Keys(n.dirty)) {
		for at, torn := int64(0), d.rand.IntN(4) == 0; torn && at < pageBytes; at += sectorBytes {
			if d.rand.IntN(2) == 0 {
				undo(n.dirty[offset][at:at+sectorBytes], offset+at)
			}
		}
	}
	_ = file.Sync()
}

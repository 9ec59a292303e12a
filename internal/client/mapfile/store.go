package mapfile

import (
	"encoding/binary"
	"math/bits"
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

var errPageFault = fault.New(fault.Full, "it cannot be written; its disk is full or has failed")

// Write calls stores, which may change a mapping and nothing else that must be
// undone. If the file system cannot back a page, stores ends there and Write fails.
//
// Every access to a mapping must go through Write. A copy-on-write file system needs
// new room even to overwrite a block, and has no way to refuse but SIGBUS.
func Write(stores func()) (err error) {
	defer recoverPageFault(debug.SetPanicOnFault(true), &err)
	stores()
	return nil
}

func recoverPageFault(panicOnFault bool, err *error) {
	debug.SetPanicOnFault(panicOnFault)
	switch cause := recover().(type) {
	case nil:
	case interface{ Addr() uintptr }:
		*err = errPageFault
	default:
		panic(cause)
	}
}

// Store writes v, little-endian, to the 8-byte aligned start of b. A kill leaves
// the old value or the new one, and never the new one without earlier stores.
func Store(b []byte, v uint64) {
	var little [8]byte
	binary.LittleEndian.PutUint64(little[:], v)
	word, native := (*uint64)(unsafe.Pointer(&b[:8][0])), binary.NativeEndian.Uint64(little[:])
	if bits.UintSize < 64 {
		atomic.StoreUint64(word, native)
		return
	}
	// A machine word is stored whole. The race detector would make an atomic store
	// outside Go, where Write cannot recover from a fault.
	*word = native
}

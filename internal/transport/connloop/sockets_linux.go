package connloop

import (
	"cmp"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxRound is how many connections get a turn in one round.
const maxRound = 512

// A socketSet is a level-triggered epoll instance. The runtime's own poller waits for
// it, so that waiting holds no thread. The sockets stay in that poller too, and can
// still be read and written in the blocking way.
type socketSet struct {
	fd   int
	file *os.File
	raw  syscall.RawConn

	attempt func(uintptr) bool // made once, so that a wait allocates nothing
	events  [maxRound]unix.EpollEvent
	ids     []uint64
}

func openSocketSet() (*socketSet, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	s := &socketSet{fd: fd, file: os.NewFile(uintptr(fd), "epoll")}
	s.attempt = s.collect
	s.raw, err = s.file.SyscallConn()
	// A deadline is refused if the runtime could not add the file to its poller.
	err = cmp.Or(err, s.file.SetReadDeadline(time.Time{}))
	if err != nil {
		return nil, errors.Join(err, s.file.Close())
	}
	return s, nil
}

func (s *socketSet) add(socket syscall.RawConn, id uint64) error {
	return s.control(socket, unix.EPOLL_CTL_ADD, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(id), Pad: int32(id >> 32)})
}

func (s *socketSet) remove(socket syscall.RawConn) {
	_ = s.control(socket, unix.EPOLL_CTL_DEL, nil) // a closed socket leaves the set by itself
}

func (s *socketSet) control(socket syscall.RawConn, op int, event *unix.EpollEvent) error {
	var refused error
	err := socket.Control(func(fd uintptr) { refused = unix.EpollCtl(s.fd, op, int(fd), event) })
	return cmp.Or(err, refused)
}

// wait returns the ids of readable sockets, which are valid until the next call. It
// fails only after close.
func (s *socketSet) wait() ([]uint64, error) {
	s.ids = s.ids[:0]
	err := s.raw.Read(s.attempt)
	return s.ids, err
}

// collect reports false if no socket is readable yet.
func (s *socketSet) collect(fd uintptr) bool {
	n, err := unix.EpollWait(int(fd), s.events[:], 0)
	if err != nil {
		return true // interrupted, so the round is empty
	}
	for _, event := range s.events[:n] {
		s.ids = append(s.ids, uint64(uint32(event.Fd))|uint64(event.Pad)<<32)
	}
	return n > 0
}

func (s *socketSet) close() { _ = s.file.Close() }

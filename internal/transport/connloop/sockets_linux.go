package connloop

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"runtime/metrics"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxRound is how many connections get a turn in one round.
const maxRound = 512

// lingerTime is how long a busy loop waits on its own thread, which epoll counts in milliseconds.
const lingerTime = time.Millisecond

// A socketSet is a level-triggered epoll instance. The runtime's own poller waits for
// it, so that a long wait holds no thread. It does so through a second instance, the alarm,
// which is armed only during such a wait. Otherwise each packet would wake one of the
// runtime's threads while the loop is busy.
type socketSet struct {
	fd    int
	alarm *os.File
	raw   syscall.RawConn // of alarm

	busy     bool // the last wait was shorter than lingerTime
	parked   bool // the last wait was in the runtime's poller
	runnable [1]metrics.Sample

	attempt func(uintptr) bool // made once, so that a wait allocates nothing
	events  [maxRound]unix.EpollEvent
	ids     []uint64
	armed   bool
}

func openSocketSet() (*socketSet, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	s := &socketSet{fd: fd}
	s.attempt, s.runnable[0].Name = s.collectOrArm, "/sched/goroutines/runnable:goroutines"
	if err := s.openAlarm(); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return s, nil
}

func (s *socketSet) openAlarm() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	err = cmp.Or(unix.SetNonblock(fd, true), unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{}))
	if err != nil {
		return errors.Join(err, unix.Close(fd))
	}
	s.alarm = os.NewFile(uintptr(fd), "epoll")
	s.raw, err = s.alarm.SyscallConn()
	// A deadline is refused if the runtime could not add the file to its poller.
	err = cmp.Or(err, s.alarm.SetReadDeadline(time.Time{}))
	if err != nil {
		return errors.Join(err, s.alarm.Close())
	}
	return nil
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
// fails only after interrupt.
func (s *socketSet) wait() ([]uint64, error) {
	s.ids = s.ids[:0]
	s.collect(0)
	if len(s.ids) == 0 && s.busy {
		s.linger()
	}
	if len(s.ids) > 0 {
		return s.ids, nil
	}
	began := time.Now()
	err := s.raw.Read(s.attempt)
	s.busy, s.parked = time.Since(began) < lingerTime, true
	return s.ids, err
}

// linger sleeps in the kernel for a short while, which spares a client that waits for each
// answer the runtime's going to sleep and waking up. That keeps a processor from other
// goroutines, so it is done only if none wants one.
func (s *socketSet) linger() {
	metrics.Read(s.runnable[:])
	if s.runnable[0].Value.Uint64() > 0 {
		return
	}
	if s.parked {
		// This thread was the one that watched the runtime's poller. Yielding starts another.
		s.parked = false
		runtime.Gosched()
	}
	s.collect(lingerTime)
}

// collectOrArm reports false if no socket is readable yet. The alarm rings only for what
// arrives after it is armed.
func (s *socketSet) collectOrArm(alarm uintptr) (found bool) {
	if !s.armed {
		s.setAlarm(alarm, unix.EPOLLIN)
	}
	s.collect(0)
	if len(s.ids) > 0 {
		s.setAlarm(alarm, 0)
	}
	return !s.armed
}

func (s *socketSet) setAlarm(alarm uintptr, events uint32) {
	_ = unix.EpollCtl(int(alarm), unix.EPOLL_CTL_MOD, s.fd, &unix.EpollEvent{Events: events}) // a change needs no memory
	s.armed = events != 0
}

func (s *socketSet) collect(patience time.Duration) {
	n, err := unix.EpollWait(s.fd, s.events[:], int(patience.Milliseconds()))
	if err != nil {
		return // a signal has interrupted it
	}
	for _, event := range s.events[:n] {
		s.ids = append(s.ids, uint64(uint32(event.Fd))|uint64(event.Pad)<<32)
	}
}

// interrupt makes wait fail once no socket is readable.
func (s *socketSet) interrupt() { _ = s.alarm.Close() }

// close follows the last wait.
func (s *socketSet) close() { _ = unix.Close(s.fd) }

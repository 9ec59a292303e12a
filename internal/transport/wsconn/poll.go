package wsconn

import (
	"errors"
	"syscall"
)

// smallReadBytes is the most input that Poll returns without calling beforeWait.
const smallReadBytes = 16 << 10

// errIdle says that no message has begun to arrive.
var errIdle = errors.New("no input")

// Watch returns the socket for a caller that waits for it and then calls Poll. It
// returns nil for what is not a socket. From now on, ended is called when Close, Abort
// or the budget ends the input. It must not block.
func (c *Conn) Watch(ended func()) syscall.RawConn {
	if c.raw == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inputEnded = ended
	return c.raw
}

// notifyWatcher says that the input has ended. The caller holds mu.
func (c *Conn) notifyWatcher() {
	if c.inputEnded != nil {
		c.inputEnded()
	}
}

// Poll is Read for a socket that Watch has returned. Between messages it reports false
// rather than wait, or read twice in a row; it then holds no buffer, and Silence counts.
// It does wait inside a message and while there is a read deadline. It calls beforeWait
// before that, and after a large read.
func (c *Conn) Poll(beforeWait func()) (kind Kind, payload []byte, ok bool, err error) {
	kind, payload, err = c.read(beforeWait, nil)
	if errors.Is(err, errIdle) {
		return 0, nil, false, nil
	}
	return kind, payload, err == nil, err
}

// poll is fill for Poll.
func (c *Conn) poll(beforeWait func()) error {
	r := &c.in
	if r.next < len(r.buf) || r.joinedKind != 0 || c.hasReadDeadline() {
		beforeWait()
		return c.fill()
	}
	if !c.readMu.TryLock() {
		return ErrClosed // only the closing handshake competes for it
	}
	defer c.readMu.Unlock()
	justRead := r.buf != nil
	r.dropBuffer()
	c.beginWait()
	var err error
	switch {
	case c.records != nil:
		err = c.decryptNow(justRead)
	case justRead:
		err = errIdle
	default:
		r.buf, err = readNow(c.raw, &r.share, r.want)
	}
	if errors.Is(err, errIdle) {
		return err
	}
	if len(r.buf) > smallReadBytes {
		beforeWait()
	}
	return c.finishRead(0, err)
}

// decryptNow reads without waiting, under TLS. It fails with errIdle only once TLS holds
// no whole record, so that more input is sure to make the socket readable.
func (c *Conn) decryptNow(justRead bool) error {
	r := &c.in
	c.records.access = readSocketOnce
	if justRead {
		c.records.access = bufferedOnly
	}
	err := c.readBetweenFrames()
	if err == nil {
		r.buf = c.records.readArrived(c.transport, r.buf, cap(r.buf))
	}
	c.records.access = waitForSocket
	if len(r.buf) == 0 && errors.Is(err, errNoInput) {
		r.dropBuffer()
		return errIdle
	}
	return err
}

func (c *Conn) hasReadDeadline() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.readDeadline != nil
}

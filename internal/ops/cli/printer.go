package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/message"
)

const (
	// writeBytes is what a pipe holds, so a larger write would only wait.
	writeBytes = 64 << 10
	// printRound is how often the printer looks up from waiting for messages.
	printRound = 100 * time.Millisecond
	// writeGrace is how long an interrupt waits for a write that is under way.
	writeGrace = time.Second
)

// A printer writes a subscription's messages out, and then acknowledges them. It
// gathers those that have arrived into one write, and never waits for more.
type printer struct {
	out                      io.Writer
	notes                    *console
	count                    int64
	idle                     time.Duration // zero for no limit
	bookmarks, envelope, raw bool

	offline     atomic.Bool
	reconnected atomic.Bool // since expectsMore last looked
	written     atomic.Int64

	sub        *callsign.Subscription
	terminal   bool
	buf        []byte
	taken      int64 // written, or in buf
	quietSince time.Time
}

func (p *printer) onConnection(lost error) {
	p.reconnected.Store(true)
	p.offline.Store(lost != nil)
}

// run prints until the count or the silence is reached, ctx ends, or the output's
// reader has gone. None of those is an error.
func (p *printer) run(ctx context.Context, sub *callsign.Subscription) error {
	p.sub, p.terminal, p.quietSince = sub, onTerminal(p.out), time.Now()
	if !p.terminal {
		total := p.count % math.MaxInt64 // none if there is no limit
		defer p.notes.showProgress(total, func() (int64, int64) { return p.written.Load(), p.written.Load() })()
	}
	done := make(chan error, 1)
	go func() { done <- p.printAll(ctx) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(writeGrace): // the write cannot be cancelled; its messages will come again
		return nil
	}
}

func (p *printer) printAll(ctx context.Context) error {
	for p.taken < p.count && ctx.Err() == nil {
		wait := printRound
		if p.idle > 0 {
			left, err := p.silenceLeft(ctx)
			if left <= 0 {
				return err
			}
			wait = min(wait, left)
		}
		if err := p.printFor(ctx, wait); readerGone(err) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// silenceLeft returns how much longer the silence must last. It is over only once the
// server has answered a call, since that answer comes behind whatever a slow link still carries.
func (p *printer) silenceLeft(ctx context.Context) (time.Duration, error) {
	left := p.idle - time.Since(p.quietSince)
	if left <= 0 {
		if err := p.sub.Sync(ctx); err != nil && ctx.Err() == nil {
			return 0, err
		}
	}
	if p.expectsMore() {
		p.quietSince, left = time.Now(), p.idle
	}
	return left, nil
}

// expectsMore reports whether a silence does not show that the messages have run out.
func (p *printer) expectsMore() bool {
	return p.reconnected.Swap(false) || p.offline.Load() || p.sub.Buffered() > 0
}

func (p *printer) printFor(ctx context.Context, d time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	arrived := 0 // known to follow at once
	for m, err := range p.sub.Messages(ctx) {
		if gap, ok := errors.AsType[*callsign.GapError](err); ok {
			p.notes.notef("%v", gap)
			continue
		} else if err != nil && !errors.Is(err, ctx.Err()) {
			return cmp.Or(p.write(), err)
		} else if err != nil {
			break
		}
		p.add(&m)
		p.taken++
		if p.taken == p.count {
			break
		}
		arrived--
		if arrived <= 0 {
			arrived = p.sub.Buffered()
		}
		if arrived == 0 || len(p.buf) >= writeBytes {
			if err := p.write(); err != nil {
				return err
			}
		}
	}
	return p.write()
}

// add puts a message in the buffer.
func (p *printer) add(m *callsign.Message) {
	if p.bookmarks {
		p.buf = append(append(p.buf, m.Bookmark().String()...), '\t')
	}
	raw, envelope := p.raw, p.envelope
	if raw || envelope {
		_, isNotice := m.Removed() // it is a line of JSON in any form
		raw, envelope = raw && !isNotice, envelope && !isNotice
	}
	switch {
	case raw && p.terminal:
		for line := range strings.Lines(string(m.Body)) {
			p.buf = append(message.AppendPrintable(p.buf, strings.TrimRight(line, "\r\n")), '\n')
		}
	case raw:
		p.buf = append(p.buf, m.Body...)
	case envelope && p.terminal:
		p.buf = appendTerminalLine(p.buf, m.AppendEnvelopeForm(nil))
	case envelope:
		p.buf = append(m.AppendEnvelopeForm(p.buf), '\n')
	case p.terminal:
		p.buf = appendTerminalLine(p.buf, m.JSON())
	default:
		p.buf = appendLine(p.buf, m.JSON())
	}
}

func (p *printer) write() error {
	if p.taken == p.written.Load() {
		return nil
	}
	if _, err := p.out.Write(p.buf); err != nil {
		return fmt.Errorf("write the messages out: %w", err)
	}
	p.sub.AckAll()
	p.written.Store(p.taken)
	p.buf, p.quietSince = p.buf[:0], time.Now()
	return nil
}

// appendLine adds a message to buf as one line. In valid JSON a line break can
// only be white space, so a space in its place keeps the meaning.
func appendLine(buf, body []byte) []byte {
	if bytes.IndexByte(body, '\n') < 0 && bytes.IndexByte(body, '\r') < 0 {
		return append(append(buf, body...), '\n')
	}
	for i, b := range body {
		switch {
		case b == '\n' && i > 0 && body[i-1] == '\r':
		case b == '\n' || b == '\r':
			buf = append(buf, ' ')
		default:
			buf = append(buf, b)
		}
	}
	return append(buf, '\n')
}

// appendTerminalLine is appendLine for a terminal, which a publisher must not be
// able to drive.
func appendTerminalLine(buf, body []byte) []byte {
	line := appendLine(nil, body)
	return append(message.AppendPrintable(buf, string(line[:len(line)-1])), '\n')
}

// readerGone reports whether a write failed because its pipe has been closed.
func readerGone(err error) bool {
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232) // Windows's two words for it
	return errors.Is(err, syscall.EPIPE) || runtime.GOOS == "windows" && (errors.Is(err, brokenPipe) || errors.Is(err, noData))
}

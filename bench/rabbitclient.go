//go:build linux

package main

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"slices"
)

// The load speaks RabbitMQ's stream protocol by itself, with no allocation for a message,
// so that the server is measured and not a library. A frame is its length, a command and
// a version, and then the command's fields.

// The commands.
const (
	streamDeclarePublisher = 1
	streamPublish          = 2
	streamConfirm          = 3
	streamSubscribe        = 7
	streamDeliver          = 8
	streamCredit           = 9
	streamStoreOffset      = 10
	streamQueryOffset      = 11
	streamCreate           = 13
	streamPeerProperties   = 17
	streamSASLHandshake    = 18
	streamSASLAuthenticate = 19
	streamTune             = 20
	streamOpen             = 21

	streamResponse = 0x8000 // added to the command that it answers
)

const (
	streamOK = 1
	// subEntryFlag tells an entry of several messages from one of a single message.
	subEntryFlag = 0x80
	// A body is an AMQP 1.0 data section, as the stock clients send it, with a length of one byte or four.
	shortSection, longSection = 0xa0, 0xb0
)

var be = binary.BigEndian

type streamConn struct {
	net.Conn
	in    *bufio.Reader
	frame []byte
}

func streamString(b []byte, s string) []byte { return append(be.AppendUint16(b, uint16(len(s))), s...) }

func beginStreamFrame(empty []byte, command uint16) []byte {
	return be.AppendUint16(be.AppendUint16(be.AppendUint32(empty, 0), command), 1)
}

func endStreamFrame(frame []byte) []byte {
	be.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func streamFrame(command uint16, fields []byte) []byte {
	return endStreamFrame(append(beginStreamFrame(nil, command), fields...))
}

// dialStream logs on as a new node's default user, without heartbeats.
func dialStream(address string) *streamConn {
	const credentials = "\x00guest\x00guest"
	c := &streamConn{Conn: must(net.Dial("tcp", address))}
	c.in = bufio.NewReaderSize(c.Conn, 64<<10)
	c.call(streamPeerProperties, be.AppendUint32(nil, 0))
	c.call(streamSASLHandshake, nil)
	c.call(streamSASLAuthenticate, append(be.AppendUint32(streamString(nil, "PLAIN"), uint32(len(credentials))), credentials...))
	frameLimit := c.expect(streamTune)[:4:4]
	must(c.Write(streamFrame(streamTune, be.AppendUint32(frameLimit, 0))))
	c.call(streamOpen, streamString(nil, "/"))
	return c
}

// expect returns the fields of the next frame, which are valid until the next call.
func (c *streamConn) expect(command uint16) []byte {
	var head [8]byte
	must(io.ReadFull(c.in, head[:]))
	size := int(be.Uint32(head[:])) - 4
	c.frame = slices.Grow(c.frame[:0], size)[:size]
	must(io.ReadFull(c.in, c.frame))
	if got := be.Uint16(head[4:]); got != command {
		fail("stream command %#x (%.40x) came in place of %#x", got, c.frame, command)
	}
	return c.frame
}

func (c *streamConn) request(command uint16, fields []byte) (code uint16, reply []byte) {
	const correlation = 1
	must(c.Write(streamFrame(command, append(be.AppendUint32(nil, correlation), fields...))))
	reply = c.expect(command | streamResponse)[4:]
	return be.Uint16(reply), reply[2:]
}

func (c *streamConn) call(command uint16, fields []byte) {
	if code, _ := c.request(command, fields); code != streamOK {
		fail("stream command %d was refused with code %d", command, code)
	}
}

// appendSubEntry adds n messages as one entry, uncompressed.
func appendSubEntry(b []byte, n int, next func() []byte) []byte {
	b = be.AppendUint64(be.AppendUint16(append(b, subEntryFlag), uint16(n)), 0)
	start := len(b)
	for range n {
		body := next()
		if len(body) < 256 {
			b = append(be.AppendUint32(b, uint32(5+len(body))), 0, 0x53, 0x75, shortSection, byte(len(body)))
		} else {
			b = be.AppendUint32(append(be.AppendUint32(b, uint32(8+len(body))), 0, 0x53, 0x75, longSection), uint32(len(body)))
		}
		b = append(b, body...)
	}
	be.PutUint32(b[start-8:], uint32(len(b)-start)) // before compression
	be.PutUint32(b[start-4:], uint32(len(b)-start)) // and after
	return b
}

// follow shows visit the stream's messages from the first, for ever. After each chunk it
// sends what done returns for the next offset.
func (c *streamConn) follow(visit func(body []byte), done func(next uint64) []byte) {
	const fromFirst, credits = 1, 32
	// Offsets in the head of a chunk.
	const countAt, firstAt, checksumAt, sizeAt, headBytes = 4, 24, 32, 36, 48
	const subEntryHeadBytes = 11
	fields := be.AppendUint16(be.AppendUint16(streamString([]byte{0}, rabbitStream), fromFirst), credits)
	c.call(streamSubscribe, be.AppendUint32(fields, 0)) // no properties
	credit := streamFrame(streamCredit, []byte{0, 0, 1})
	for {
		chunk := c.expect(streamDeliver)[1:]
		entries := chunk[headBytes:][:be.Uint32(chunk[sizeAt:])]
		if crc32.ChecksumIEEE(entries) != be.Uint32(chunk[checksumAt:]) {
			fail("a chunk of the stream fails its checksum")
		}
		for len(entries) > 0 {
			if entries[0]&subEntryFlag != 0 {
				entries = entries[subEntryHeadBytes:]
			}
			start, end := uint32(12), 4+be.Uint32(entries)
			if entries[7] == shortSection {
				start = 9
			}
			visit(entries[start:end])
			entries = entries[end:]
		}
		must(c.Write(append(done(be.Uint64(chunk[firstAt:])+uint64(be.Uint32(chunk[countAt:]))), credit...)))
	}
}

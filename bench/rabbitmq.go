//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// rabbitSystem is one RabbitMQ stream. It confirms without a sync, and its
// acknowledgements are stored offsets.
type rabbitSystem struct {
	entrant
	proc    *proc
	address string
	size    int
}

const (
	rabbitStream = "s"
	// subEntryMessages travel as one entry, which the server stores without looking inside.
	subEntryMessages = 500
	// entriesInFlight is enough to keep the server busy.
	entriesInFlight = 40
)

func startRabbit(t *trial) system {
	port := freePort()
	config := fmt.Sprintf("stream.listeners.tcp.1 = %s\nstream.advertised_host = 127.0.0.1\n", loopback(port))
	s := &rabbitSystem{entrant: t.entrant, proc: spawnRabbit("rabbitmq_stream", config, port), address: loopback(port), size: t.job.Size}
	dialStream(s.address).call(streamCreate, be.AppendUint32(streamString(nil, rabbitStream), 0)) // no arguments
	return s
}

// spawnRabbit starts a node with an epmd of its own, all on loopback, and waits for its plug-in's port.
func spawnRabbit(plugin, config string, port int) *proc {
	epmd := freePort()
	in := func(name string) string { return filepath.Join(tempDir, name) }
	check(os.WriteFile(in("plugins"), []byte("["+plugin+"].\n"), 0o600))
	check(os.WriteFile(in("rabbitmq.conf"), []byte("listeners.tcp = none\ndistribution.listener.interface = 127.0.0.1\n"+config), 0o600))
	env := []string{
		"PATH=" + filepath.Dir(must(exec.LookPath(rabbitProgram))) + ":" + os.Getenv("PATH"),
		"HOME=" + tempDir, "ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT=" + strconv.Itoa(epmd),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_NODENAME=bench@localhost", "RABBITMQ_DIST_PORT=" + strconv.Itoa(freePort()),
		"RABBITMQ_CONFIG_FILE=" + in("rabbitmq.conf"), "RABBITMQ_ENABLED_PLUGINS_FILE=" + in("plugins"),
		"RABBITMQ_MNESIA_BASE=" + in("data"), "RABBITMQ_LOG_BASE=" + in("log"),
		"RABBITMQ_ALLOW_INPUT=1", "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-noinput", // the script then becomes the VM
	}
	spawn(env, "env", "epmd") // found on the new PATH
	awaitPort(epmd)
	p := spawn(env, rabbitProgram)
	awaitPort(port)
	await(func() bool { return bytes.Contains(p.output(), []byte("completed with")) })
	return p
}

func (s *rabbitSystem) version() string { return rabbitVersion(s.proc) }

func rabbitVersion(p *proc) string {
	_, banner, _ := bytes.Cut(p.output(), []byte("RabbitMQ"))
	return string(regexp.MustCompile(`\d+\.\d+\.\d+`).Find(banner))
}

func (s *rabbitSystem) server() *proc { return s.proc }

func (s *rabbitSystem) checkStored(n int) { s.readBack(n, func(int, []byte) {}) }

func (s *rabbitSystem) readBack(n int, visit func(index int, body []byte)) {
	read, index := newConfirms(), 0
	go dialStream(s.address).follow(
		func(body []byte) { visit(index, body); index++ },
		func(uint64) []byte { read.add(index - read.count()); return nil })
	read.wait(n)
	time.Sleep(20 * time.Millisecond)
	checkCount("messages stored", read.count(), n)
}

type rabbitPublisher struct {
	*rabbitSystem
	conn    *streamConn
	acked   *confirms // entries
	entries int
	frame   []byte
}

func (s *rabbitSystem) Publisher(_ context.Context, name string) (load.Publisher, error) {
	p := &rabbitPublisher{rabbitSystem: s, conn: dialStream(s.address), acked: newConfirms()}
	p.conn.call(streamDeclarePublisher, streamString(streamString([]byte{0}, name), rabbitStream)) // a name de-duplicates
	go func() {
		for {
			p.acked.add(int(be.Uint32(p.conn.expect(streamConfirm)[1:])))
		}
	}()
	return p, nil
}

// send publishes n messages in one frame.
func (p *rabbitPublisher) send(n int, next func() []byte) {
	const countAt = 9 // after the frame's head and the publisher's number
	frame, before := append(beginStreamFrame(p.frame[:0], streamPublish), 0, 0, 0, 0, 0), p.entries
	for ; n > 0; n -= subEntryMessages {
		p.entries++
		frame = appendSubEntry(be.AppendUint64(frame, uint64(p.entries)), min(n, subEntryMessages), next)
	}
	be.PutUint32(frame[countAt:], uint32(p.entries-before))
	p.frame = endStreamFrame(frame)
	must(p.conn.Write(p.frame))
}

func (p *rabbitPublisher) One(_ context.Context, body []byte) error {
	p.send(1, func() []byte { return body })
	p.acked.wait(p.entries)
	return nil
}

func (p *rabbitPublisher) Pipeline(_ context.Context, src *load.Source) error {
	const frameBytes, overhead = 512 << 10, 32
	perFrame := max(1, min(p.batch, frameBytes/(p.size+overhead)))
	for n := src.Take(perFrame); n > 0; n = src.Take(perFrame) {
		p.send(n, src.Next)
		p.acked.wait(p.entries - entriesInFlight)
	}
	p.acked.wait(p.entries)
	return nil
}

// A rabbitConsumer has one member, since streams have no work queues.
type rabbitConsumer struct {
	*rabbitSystem
	name          string
	conn, control *streamConn
	next          atomic.Uint64 // the offset after the latest delivery
	count         atomic.Int64  // of the messages before it, since the stream has entries of its own
}

func (s *rabbitSystem) Durable(_ context.Context, name string, _ int) (load.Durable, error) {
	return &rabbitConsumer{rabbitSystem: s, name: name, conn: dialStream(s.address), control: dialStream(s.address)}, nil
}

func (c *rabbitConsumer) reference() []byte {
	return streamString(streamString(nil, c.name), rabbitStream)
}

func (c *rabbitConsumer) storeOffset(offset uint64) []byte {
	return streamFrame(streamStoreOffset, be.AppendUint64(c.reference(), offset))
}

func (c *rabbitConsumer) Start(_ context.Context, tallies []*load.Tally) error {
	var stored uint64
	go c.conn.follow(func(body []byte) { load.Record(tallies[0], body) }, func(next uint64) []byte {
		c.next.Store(next)
		c.count.Store(int64(tallies[0].Count()))
		if next-stored < uint64(c.fetch) {
			return nil
		}
		stored = next
		return c.storeOffset(next - 1)
	})
	return nil
}

func (c *rabbitConsumer) Settle(ctx context.Context, n int) error {
	return load.Await(ctx, func() (bool, error) {
		if c.count.Load() < int64(n) {
			return false, nil
		}
		last := c.next.Load() - 1
		must(c.control.Write(c.storeOffset(last)))
		code, reply := c.control.request(streamQueryOffset, c.reference())
		return code == streamOK && be.Uint64(reply) == last, nil
	})
}

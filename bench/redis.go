//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// redisSystem is one Redis stream.
type redisSystem struct {
	entrant
	proc  *proc
	port  int
	admin rueidis.Client
}

const redisKey = "s"

func startRedis(t *trial) system {
	s := &redisSystem{entrant: t.entrant, port: freePort()}
	// Snapshots and automatic rewrites are off, in Redis's favour.
	s.proc = spawn(nil, redisProgram,
		"--bind", "127.0.0.1", "--port", strconv.Itoa(s.port), "--dir", tempDir, "--save", "",
		"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0")
	awaitPort(s.port)
	s.admin = s.connect()
	await(func() bool { return s.info("loading") == "0" })
	// XCFGSET came with de-duplication.
	if s.dedup && must(s.admin.Do(ctx, s.admin.B().CommandInfo().CommandName("XCFGSET").Build()).ToArray())[0].IsNil() {
		skip("Redis " + s.version() + " has no de-duplication, which needs 8.6 or later")
	}
	return s
}

func (s *redisSystem) connect() rueidis.Client { return connectRedis(loopback(s.port)) }

func connectRedis(address string) rueidis.Client {
	return must(rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{address}, ForceSingleClient: true, PipelineMultiplex: -1,
		DisableCache: true, DisableRetry: true,
	}))
}

func (s *redisSystem) info(key string) string {
	_, v, _ := strings.Cut(must(s.admin.Do(ctx, s.admin.B().Info().Build()).ToString()), "\n"+key+":")
	v, _, _ = strings.Cut(v, "\r")
	return v
}

func (s *redisSystem) version() string { return s.info("redis_version") }

func (s *redisSystem) server() *proc { return s.proc }

func (s *redisSystem) checkStored(n int) {
	checkCount("messages stored", int(must(s.admin.Do(ctx, s.admin.B().Xlen().Key(redisKey).Build()).AsInt64())), n)
}

type redisPublisher struct {
	entrant
	c       rueidis.Client
	address string
	name    string
	seq     int
}

func (s *redisSystem) Publisher(_ context.Context, name string) (load.Publisher, error) {
	return &redisPublisher{entrant: s.entrant, c: s.connect(), address: loopback(s.port), name: name}, nil
}

func (p *redisPublisher) xadd(body []byte) rueidis.Completed {
	cmd := p.c.B().Arbitrary("XADD").Keys(redisKey)
	p.seq++
	if p.dedup {
		cmd = cmd.Args("IDMP", p.name, strconv.Itoa(p.seq))
	}
	return cmd.Args("*", "d", string(body)).Build()
}

// One ignores the context, since rueidis takes a slower path for one that can end.
func (p *redisPublisher) One(_ context.Context, body []byte) error {
	return p.c.Do(ctx, p.xadd(body)).Error()
}

// Pipeline keeps two batches in flight on one connection. Redis syncs once for
// each read of the socket, so wrapping a batch in MULTI saves most of the syncs.
// It writes the protocol itself, since rueidis keeps no order among concurrent calls.
func (p *redisPublisher) Pipeline(_ context.Context, src *load.Source) error {
	conn := must(net.Dial("tcp", p.address))
	acked, sent := newConfirms(), 0 // batches
	go countTransactions(bufio.NewReaderSize(conn, 64<<10), acked)
	var out []byte
	for n := src.Take(p.batch); n > 0; n = src.Take(p.batch) {
		out = append(out[:0], "*1\r\n$5\r\nMULTI\r\n"...)
		for range n {
			out = p.appendXADD(out, src.Next())
		}
		out = append(out, "*1\r\n$4\r\nEXEC\r\n"...)
		acked.wait(sent - 1)
		must(conn.Write(out))
		sent++
		if n < p.batch { // messages are trickling in, so let them gather
			acked.wait(sent - 1)
		}
	}
	acked.wait(sent)
	return nil
}

func (p *redisPublisher) appendXADD(out, body []byte) []byte {
	count := "*5\r\n"
	if p.dedup {
		count = "*8\r\n"
	}
	out = appendBulk(appendBulk(append(out, count...), "XADD"), redisKey)
	p.seq++
	if p.dedup {
		out = appendBulk(appendBulk(appendBulk(out, "IDMP"), p.name), strconv.Itoa(p.seq))
	}
	return appendBulk(appendBulk(appendBulk(out, "*"), "d"), body)
}

func appendBulk[T string | []byte](out []byte, value T) []byte {
	out = append(strconv.AppendInt(append(out, '$'), int64(len(value)), 10), "\r\n"...)
	return append(append(out, value...), "\r\n"...)
}

// countTransactions reads the replies to batches of XADD, for ever.
func countTransactions(in *bufio.Reader, acked *confirms) {
	line := func() []byte {
		text := bytes.TrimSpace(must(in.ReadSlice('\n')))
		if text[0] == '-' {
			fail("publish refused: %s", text)
		}
		return text
	}
	for {
		if count, executed := bytes.CutPrefix(line(), []byte("*")); executed {
			for range 2 * must(strconv.Atoi(string(count))) { // each ID follows its length
				line()
			}
			acked.add(1)
		}
	}
}

// A redisGroup is a consumer group.
type redisGroup struct {
	*redisSystem
	name    string
	members []rueidis.DedicatedClient
}

func (s *redisSystem) Durable(_ context.Context, name string, members int) (load.Durable, error) {
	g := &redisGroup{redisSystem: s, name: name}
	for range members {
		c, _ := s.connect().Dedicate()
		g.members = append(g.members, c)
	}
	return g, s.admin.Do(ctx, s.admin.B().XgroupCreate().Key(redisKey).Group(name).Id("$").Mkstream().Build()).Error()
}

func (g *redisGroup) Start(_ context.Context, tallies []*load.Tally) error {
	for i, c := range g.members {
		go g.consume(c, strconv.Itoa(i), tallies[i])
	}
	return nil
}

// consume sends each batch's XACK together with the next XREADGROUP.
func (g *redisGroup) consume(c rueidis.DedicatedClient, member string, t *load.Tally) {
	var ids []string
	for {
		var cmds rueidis.Commands
		if len(ids) > 0 {
			cmds = append(cmds, c.B().Xack().Key(redisKey).Group(g.name).Id(ids...).Build())
		}
		cmds = append(cmds, c.B().Xreadgroup().Group(g.name, member).
			Count(int64(g.fetch)).Block(0).Streams().Key(redisKey).Id(">").Build())
		replies := c.DoMulti(ctx, cmds...)
		check(replies[0].Error())
		ids = ids[:0]
		for _, e := range must(replies[len(replies)-1].AsXReadSlices())[redisKey] {
			load.Record(t, e.FieldValues[0].Value)
			ids = append(ids, e.ID)
		}
	}
}

func (g *redisGroup) Settle(ctx context.Context, _ int) error {
	return load.Await(ctx, func() (bool, error) {
		summary := must(g.admin.Do(ctx, g.admin.B().Xpending().Key(redisKey).Group(g.name).Build()).ToArray())
		pending, err := summary[0].AsInt64()
		return pending == 0, err
	})
}

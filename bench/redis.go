//go:build linux

package main

import (
	"context"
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
	c    rueidis.Client
	name string
	seq  int
}

func (s *redisSystem) Publisher(_ context.Context, name string) (load.Publisher, error) {
	return &redisPublisher{entrant: s.entrant, c: s.connect(), name: name}, nil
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
func (p *redisPublisher) Pipeline(_ context.Context, src *load.Source) error {
	acked, sent := newConfirms(), 0 // batches
	for n := src.Take(p.batch); n > 0; n = src.Take(p.batch) {
		cmds := append(make(rueidis.Commands, 0, n+2), p.c.B().Multi().Build())
		for range n {
			cmds = append(cmds, p.xadd(src.Next()))
		}
		cmds = append(cmds, p.c.B().Exec().Build())
		acked.wait(sent - 1)
		go func() {
			for _, reply := range p.c.DoMulti(ctx, cmds...) {
				check(reply.Error())
			}
			acked.add(1)
		}()
		sent++
		if n < p.batch { // messages are trickling in, so let them gather
			acked.wait(sent - 1)
		}
	}
	acked.wait(sent)
	return nil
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

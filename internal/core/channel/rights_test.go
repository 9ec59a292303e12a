package channel

import (
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/access"
)

// ruled lets administrators do everything, and others what the rules say.
func ruled(settings Settings, rules ...access.Rule) Settings {
	all := []string{"#"}
	settings.Access = access.NewRules(append(rules, access.Rule{Groups: Administrators, Publish: all, Subscribe: all}))
	return settings
}

// read does the driver's part for a client's deliveries, and returns the positions that leave.
func (c *client) read() (sent message.Ranges) {
	events := c.events
	c.events = nil
	for _, event := range events {
		e, ok := event.(Deliver)
		for _, batch := range c.rig.log {
			var skipped Skipped
			if ok && batch.Count > 0 && e.Positions.Contains(batch.First) {
				e.Select(batch.Chunk, 0, &skipped, func(run message.Chunk) { sent = sent.Add(run.Range()) })
				c.do(skipped)
			}
		}
	}
	return sent
}

func (r *rig) publishEach(topics ...string) {
	c := r.connect(Logon{Identity: root, Protocol: http})
	for _, name := range topics {
		c.do(PublishOp(0, block(`{"_dest":"`+name+`"}`))).expect("stored 0+1")
	}
}

func TestNewRulesApplyToWhatIsHandedOutButHasNotLeft(t *testing.T) {
	r := newRig(t, ruled(defaults(), access.Rule{Subscribe: []string{"a", "b"}}))
	c := r.connect(Logon{Identity: bob, Name: "bob"}).subscribe(mine, 10)
	r.publishEach("a", "b", "c")
	r.checkpoint()
	equal(t, "what is collected", r.durable("bob.d").Backlog, 2)
	r.configure(func(s *Settings) { *s = ruled(*s, access.Rule{Subscribe: []string{"b"}}) })
	sent := c.read()
	equal(t, "what has left", sent.Len() == 1 && sent.Contains(2), true)
	equal(t, "the backlog", r.durable("bob.d").Backlog, 1)
}

func TestWhatAStaticDurableHeldBeforeItWasNarrowedStaysForOthers(t *testing.T) {
	r := newRig(t, ruled(withStatic(Static{Type: api.Shared}), access.Rule{Subscribe: []string{"a"}}))
	var call Call
	r.publishEach("secret")
	r.configure(func(s *Settings) {
		for name, target := range s.StaticNames {
			call.Durable, s.Durables = name, map[string]Static{target: {Type: api.Shared, Match: matcher(`{"_dest":"a"}`)}}
		}
	})
	c := r.connect(Logon{Identity: bob, Name: "bob"}).subscribe(call, 10)
	equal(t, "messages that have left", c.read().Len(), 0)
	c.expect("ended: forbidden")
	r.connect(Logon{Identity: root, Name: "root"}).subscribe(call, 10).expect("[1]")
}

func TestOneRequestGivesNoRightToAnswerAnother(t *testing.T) {
	r := newRig(t, ruled(defaults(), access.Rule{Subscribe: []string{"{user}"}}))
	device := r.connect(Logon{Identity: bob, Name: "bob"}).subscribe(mine, 10)
	r.connect(Logon{Identity: alice, Name: "alice"}).subscribe(mine, 10)
	asker := r.connect(Logon{Identity: root, Name: "root"}).do(Request{Op: 1, Body: []byte(`{"_dest":"bob"}`)}, Request{Op: 2, Body: []byte(`{"_dest":"alice"}`)})
	reply := func(op Op) Reply {
		return Reply{Op: op, To: message.Address{Inbox: asker.session.inbox, Op: uint64(op)}, Body: []byte("{}")}
	}
	device.skip().do(reply(2), reply(1)).expect("failed 2: forbidden", "done 1")
	asker.expect("done 1 {}")
}

func TestAWatcherMakesAndDeletesNoDurable(t *testing.T) {
	r := newRig(t, ruled(defaults(), access.Rule{Watch: []string{"#"}}))
	watcher := r.connect(Logon{Identity: bob, Name: "bob"})
	watcher.try(mine, 1).try(work, 1).try(prices, 1).expect("refused: forbidden", "refused: forbidden", "refused: forbidden")

	owner := r.connect(Logon{Identity: root, Name: "root"}).subscribe(prices, 1)
	watcher.subscribe(prices, 1).skip().do(Leave{Sub: watcher.lastSub, Delete: true}).expect("left: forbidden")
	watcher.subscribe(prices, 1).skip()
	owner.skip().do(Leave{Sub: 1, Delete: true}).expect("left")
	watcher.expect("ended: durable deleted")
}

func TestANameThatTheRulesNoLongerAllowIsLoggedOff(t *testing.T) {
	r := newRig(t, defaults())
	own, other := r.connect(Logon{Identity: bob, Name: "bob"}), r.connect(Logon{Identity: bob, Name: "alice"})
	r.configure(func(s *Settings) { *s = ruled(*s, access.Rule{Names: []string{"{user}"}}) })
	own.expect()
	other.expect("closed: forbidden")
}

func TestASessionEndsWithItsCredentialAndBlamesNoMessage(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxDeliveries: 1, AckWait: 24 * time.Hour}))
	until := func(d time.Duration) Identity {
		return Identity{User: "bob", Credential: &Credential{Kind: ByToken, Expires: r.time.Add(d)}}
	}
	c := r.connect(Logon{Identity: until(time.Minute), Name: "bob"}).subscribe(work, 1)
	r.publish("{}")
	c.expect("[1]").do(Renew{until(3 * time.Hour)})
	r.wait(3*time.Hour - time.Second)
	c.expect()
	r.wait(time.Second)
	c.expect("closed: authentication failed")
	equal(t, "dead letters", r.durable("work").Dead, 0)
}

func TestAnEntryForTheKeyDoesNotNarrowWhatANewLastValueDurableCollects(t *testing.T) {
	r := newRig(t, ruled(defaults(), access.Rule{Subscribe: []string{"a"}}))
	call := Call{Durable: "v", Type: api.LastValue, Key: "_dest", Matcher: `{"_dest":"a"}`}
	if _, err := r.Resolve(bob, "bob", call); err == nil || err.Code != fault.Forbidden {
		t.Errorf("with the topic as its key: %v", err)
	}
	call.Key = "id"
	if _, err := r.Resolve(bob, "bob", call); err != nil {
		t.Errorf("with another key: %v", err)
	}
}

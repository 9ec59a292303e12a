package channel

import (
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
)

func TestNewcomerTakesNameOverAndBothAddressesAreRecorded(t *testing.T) {
	r := newRig(t, defaults())
	old := r.named("desk")
	successor := r.named("desk")
	old.expect("closed: name taken over")
	d := r.disconnects[0]
	equal(t, "record", [3]string{d.Name, d.Address, d.Successor}, [3]string{"desk", old.logon.Address, successor.logon.Address})
}

func TestSupersededSessionHasNoEffect(t *testing.T) {
	r := newRig(t, defaults())
	old := r.named("desk")
	successor := r.named("desk").subscribe(mine, 10)
	old.skip().do(PublishSeq(1, block("{}")), Unsubscribe{1, "d", ""}).drop()
	old.expect()
	successor.do(PublishSeq(1, block("{}"))).expect("stored 1+1", "[1]")
	equal(t, "disconnects", len(r.disconnects), 1)
}

func TestSupersededProcessCannotResumeEvenAfterRestart(t *testing.T) {
	r := newRig(t, defaults())
	old := r.named("desk")
	successor := r.named("desk")
	old.redial().expect("closed: name taken over")
	successor.expect()
	r.restart()
	old.redial().expect("closed: name taken over")
	equal(t, "resumed", successor.redial().expect("welcome").welcome.Resumed, true)
	equal(t, "a fresh process resumed", r.named("desk").welcome.Resumed, false)
}

func TestReconnectReplacesItsOwnDeadConnection(t *testing.T) {
	r := newRig(t, defaults())
	first := r.named("desk")
	first.redial().expect("welcome")
	first.expect("closed: connection lost")
}

func TestNameBelongsToItsUser(t *testing.T) {
	for state, leave := range map[string]func(*client){
		"a sequence number": func(c *client) { c.do(PublishSeq(1, block("{}"))) },
		"a call number":     func(c *client) { c.do(PublishOp(1, block("{}"))) },
		"a durable":         func(c *client) { c.subscribe(mine, 1) },
	} {
		t.Run(state, func(t *testing.T) {
			r := newRig(t, defaults())
			owner := r.connect(Logon{Identity: alice, Name: "desk"})
			refused := func() { r.dial(Logon{Identity: bob, Name: "desk"}).expect("closed: name belongs to another user") }
			refused()
			leave(owner.expect())
			owner.drop()
			refused()
			r.restart()
			refused()
			owner.redial().expect("welcome")
		})
	}
}

func TestOfflineNameWithoutStateIsFree(t *testing.T) {
	r := newRig(t, defaults())
	r.connect(Logon{Identity: alice, Name: "desk"}).drop()
	r.connect(Logon{Identity: bob, Name: "desk"})
}

func TestNameUsedWithoutAuthenticationPassesToFirstUser(t *testing.T) {
	r := newRig(t, defaults())
	r.named("desk").do(PublishSeq(7, block("{}"))).drop()
	first := r.connect(Logon{Identity: bob, Name: "desk"})
	equal(t, "last number", first.welcome.LastSeq, 7)
	first.drop()
	r.dial(Logon{Identity: alice, Name: "desk"}).expect("closed: name belongs to another user")
}

func TestNameCanBeHandedOverOrDeleted(t *testing.T) {
	r := newRig(t, defaults())
	owner := r.connect(Logon{Identity: alice, Name: "desk"}).subscribe(mine, 1).do(PublishSeq(7, block("{}"))).skip()
	equal(t, "handing over", r.GiveName("desk", "bob"), nil)
	r.connect(Logon{Identity: bob, Name: "desk"}).subscribe(mine, 1).expect("[1]")
	owner.expect("closed: disconnected by an administrator")
	r.checkpoint()
	equal(t, "deleting", r.DeleteName("desk"), nil)
	anew := r.connect(Logon{Identity: alice, Name: "desk"}).subscribe(mine, 1).expect("gap 1 after a deletion")
	equal(t, "last number", anew.welcome.LastSeq, 0)
}

func TestWithoutPersistenceOnlyNativeClientsShareAName(t *testing.T) {
	r := newRig(t, DefaultSettings(None))
	first, second := r.named("feed"), r.named("feed")
	first.do(PublishSeq(1, block("{}"))).expect("stored 1+1")
	second.do(PublishSeq(1, block("{}"))).expect("stored 1+1")
	second.redial().skip().do(PublishSeq(1, block("{}"))).expect("duplicate 1+1")
	contains(t, r.logged.String(), "shared by several connections")

	old := r.connect(Logon{Name: "app", Protocol: eftl})
	r.connect(Logon{Name: "app", Protocol: eftl})
	old.expect("closed: name taken over").redial().expect("closed: name taken over")
}

func TestHTTPRequestsShareANameButTakeItFromOthers(t *testing.T) {
	r := newRig(t, defaults())
	native := r.named("desk")
	first := r.connect(Logon{Name: "desk", Protocol: http})
	r.connect(Logon{Name: "desk", Protocol: http})
	native.expect("closed: name taken over")
	first.expect()
}

func TestAssignedNamesNeverRepeat(t *testing.T) {
	r := newRig(t, defaults())
	seen := map[string]bool{}
	for _, between := range []func(){func() {}, r.crash, r.restart, func() { r.wait(48 * time.Hour) }, r.crash} {
		between()
		c := r.named("")
		equal(t, "repeated "+c.welcome.Name, seen[c.welcome.Name], false)
		contains(t, c.welcome.Name, "callsign-native-")
		seen[c.welcome.Name] = true
		c.drop()
	}
}

func TestAssignedNameExpiresByUptime(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("").subscribe(mine, 1)
	chosen := r.named("desk").subscribe(mine, 1)
	c.drop()
	chosen.drop()
	r.publish("{}")
	r.wait(23 * time.Hour)
	r.time = r.time.Add(100 * time.Hour) // the server is down
	r.restart()
	r.wait(time.Minute)
	c = c.redial().expect("welcome").subscribe(mine, 1).expect("[1]")
	r.wait(48 * time.Hour) // connected
	c.expect().drop()
	r.checkpoint()

	r.wait(24 * time.Hour)
	equal(t, "durables", r.Stats().Durables, 1)
	c.redial().expect("closed: name expired")
	chosen.redial().expect("welcome").subscribe(mine, 1).expect("[1]")
}

func TestAssignedNameThatWasConnectedAtACrashExpires(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("").subscribe(mine, 1)
	r.restart()
	r.wait(23 * time.Hour)
	equal(t, "durables", r.Stats().Durables, 1)
	r.wait(time.Hour)
	equal(t, "durables", r.Stats().Durables, 0)
	c.redial().expect("closed: name expired")
}

func TestWhatMayBeAName(t *testing.T) {
	r := newRig(t, defaults())
	lower := r.named("desk")
	r.named("Desk")
	lower.expect()
	r.named(strings.Repeat("é", 128))
	r.dial(Logon{Name: "\xff"}).expect("closed: bad name")
	r.dial(Logon{Name: strings.Repeat("x", 257)}).expect("closed: bad name")
	r.dial(Logon{Name: strings.Repeat("x", 1<<20)}).expect("closed: bad name")
	equal(t, "bytes kept of a refused name", len(r.disconnects[2].Name), 259)

	r.named("a\n[b]")
	r.named("a\n[b]")
	equal(t, "warnings", strings.Count(r.logged.String(), "square brackets"), 1)
}

func TestOnlyTheFirstCauseOfADisconnectIsRecorded(t *testing.T) {
	r := newRig(t, defaults())
	c := r.connect(Logon{Identity: alice, Name: "desk"})
	r.Logoff(c.session, fault.New(fault.Timeout, "no heartbeat"))
	c.drop()
	equal(t, "records", len(r.disconnects), 1)
	equal(t, "cause", r.disconnects[0].Cause.Code, fault.Timeout)
	equal(t, "user", r.disconnects[0].User, "alice")
}

func TestOfflineNameLeavesMemory(t *testing.T) {
	r := newRig(t, defaults())
	r.named("desk").do(PublishSeq(3, block("{}"))).drop()
	r.checkpoint()
	equal(t, "the name in memory", r.cachedName("desk"), nil)
	equal(t, "tables", len(r.sessionsByName)+len(r.inboxes)+len(r.sessions), 0)
	equal(t, "last number", r.named("desk").welcome.LastSeq, 3)
}

func TestGroupsDecideWhoMayPublishAndSubscribe(t *testing.T) {
	settings := defaults()
	settings.Publish, settings.Subscribe = Groups{"desk"}, Groups{"desk"}
	r := newRig(t, settings)
	r.connect(Logon{Identity: bob, Name: "b"}).try(mine, 1).do(
		PublishOp(1, block("{}")), Request{Op: 2, Body: []byte("{}")}, Reply{Op: 3, Body: []byte("{}")}, Unsubscribe{Op: 4, Durable: "d"},
		MapCall{Op: 5, Verb: api.MapGet, Map: "m"}, MapCall{Op: 6, Verb: api.MapDestroy, Map: "m"},
	).expect("refused: forbidden", "refused 1: forbidden",
		"failed 2: forbidden", "failed 3: forbidden", "failed 4: forbidden", "failed 5: forbidden", "failed 6: forbidden")

	a := r.connect(Logon{Identity: alice, Name: "a"}).subscribe(mine, 1)
	r.Review(func(id Identity) (Identity, *fault.Error) { return Identity{User: id.User}, nil })
	a.do().expect("ended: forbidden")
	r.Review(func(id Identity) (Identity, *fault.Error) { return id, fault.New(fault.Unauthenticated, "gone") })
	a.do().expect("closed: authentication failed")
}

func TestEventNumbersAreNeverGivenTwice(t *testing.T) {
	r := newRig(t, defaults())
	c := r.connect(Logon{Name: "app", Protocol: eftl}).subscribe(mine, 10)
	r.publish("{}", "{}")
	next := uint64(1)
	for _, between := range []func(){func() {}, r.crash, r.restart, func() { r.Recover(2, nil) }} {
		e := c.events[0].(Deliver)
		if e.Number < next {
			t.Fatalf("event number %d is given again", e.Number)
		}
		next = e.Number + 2
		between()
		c = c.redial().skip().subscribe(mine, 10)
	}
	equal(t, "beyond any lost future", c.events[0].(Deliver).Number > 1<<40, true)
}

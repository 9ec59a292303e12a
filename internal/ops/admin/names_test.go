package admin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func TestNamesArePagedAcrossMemoryAndDisk(t *testing.T) {
	s := start(t, "")
	var want []string
	logOn := func(from int) {
		for i := from; i < 60; i += 3 {
			want = append(want, fmt.Sprintf("Desk-%02d", i))
			if c := s.connect(want[len(want)-1]); from < 2 {
				s.check(c.Close(s.ctx))
			}
		}
	}
	logOn(0)
	s.restart() // which checkpoints those
	logOn(1)
	logOn(2)
	s.connect("Desk-00") // stored, changed and connected at once
	s.check(s.DeleteName(s.ctx, "Desk-03"))
	want = slices.DeleteFunc(want, func(name string) bool { return name == "Desk-03" })
	slices.Sort(want)

	for _, limit := range []int{1, 7, 59, 60} {
		equal(t, fmt.Sprint("in pages of ", limit), s.names(admin.Query{Limit: limit}), want)
	}
	equal(t, "search", s.names(admin.Query{Search: "dESK-5", Limit: 3}), want[49:])
	equal(t, "connected", s.names(admin.Query{Search: "desk-0", Connected: true}), []string{"Desk-00", "Desk-02", "Desk-05", "Desk-08"})
	equal(t, "connected from an address", len(s.names(admin.Query{Search: "127.0.0.1", Connected: true})), 21)
	equal(t, "a deleted name", s.names(admin.Query{Name: "Desk-03"}), nil)
}

func TestANameShowsItsNumbersAndWhyItLeft(t *testing.T) {
	s := start(t, "")
	const name = "../a b/%2F?\n<é>"
	c := s.connect(name)
	s.create(c, "fills")
	must(c.PublishSeq(s.ctx, 41, []byte(`{}`)))(t)
	must(c.PublishSeq(s.ctx, 1<<60+1, []byte(`{}`)))(t)
	s.check(c.Close(s.ctx))
	c = s.connect(name)
	must(c.PublishSeq(s.ctx, 7, []byte(`{}`)))(t)
	address := must(s.Names(s.ctx, admin.Query{Name: name}))(t).Items[0].Connections[0].Address

	s.check(s.Disconnect(s.ctx, name))
	<-c.Done()
	refused(t, c.Err(), fault.Kicked)
	n := must(s.Names(s.ctx, admin.Query{Name: name}))(t).Items[0]
	equal(t, "numbers", []uint64{n.LastSeq, n.Duplicates, uint64(n.Durables), uint64(len(n.Connections))}, []uint64{1<<60 + 1, 1, 1, 0})
	last := n.Disconnects[0]
	equal(t, "disconnect", []string{last.Cause, last.Address, last.Protocol}, []string{"disconnected by an administrator", address, "native"})
	refused(t, s.Disconnect(s.ctx, name), fault.NotFound)

	s.check(s.DeleteName(s.ctx, name))
	s.restart()
	equal(t, "durables", s.durables(admin.Query{}), nil)
	equal(t, "next number", s.connect(name).NextSeq(), 1)
}

func TestSharedNamesOnAChannelWithoutPersistence(t *testing.T) {
	s := start(t, "")
	s.Channel = "live"
	s.connect("twin")
	s.connect("twin")
	names := must(s.Names(s.ctx, admin.Query{}))(t).Items
	equal(t, "names and connections", []int{len(names), len(names[0].Connections)}, []int{1, 2})
	refused(t, s.DeleteName(s.ctx, "twin"), fault.NotFound)
	s.check(s.Disconnect(s.ctx, "twin"))
	equal(t, "afterwards", s.names(admin.Query{}), nil)
	addresses := all(s, s.Disconnects, admin.Query{Name: "twin", Limit: 1}, func(d admin.Disconnect) string { return d.Address })
	if len(addresses) != 2 || addresses[0] == addresses[1] {
		t.Errorf("two disconnects of one instant were paged as %q", addresses)
	}
}

func TestGivingANameToAnotherUser(t *testing.T) {
	s := start(t, withUsers(t))
	s.publish(s.connect("desk", callsign.User("mia", password)), "fills", 3)
	refused(t, s.GiveName(s.ctx, "desk", "adny"), fault.NotFound)
	s.check(s.GiveName(s.ctx, "desk", "andy"))
	s.restart()
	_, err := callsign.Connect(s.ctx, s.server.URL("channel"), callsign.Name("desk"), callsign.User("mia", password))
	refused(t, err, fault.NameOwned)
	equal(t, "next number", s.connect("desk", callsign.User("andy", password)).NextSeq(), 4)
}

func TestTakeoversShowBothAddressesAndFightsComeFirst(t *testing.T) {
	s := start(t, "")
	var addresses []string
	for range 4 {
		s.connect("fought")
		addresses = append(addresses, must(s.Names(s.ctx, admin.Query{Name: "fought"}))(t).Items[0].Connections[0].Address)
	}
	s.connect("restarted")
	s.connect("restarted")

	equal(t, "takeovers", all(s, s.Takeovers, admin.Query{Limit: 1}, func(o admin.Takeovers) string {
		return fmt.Sprintln(o.Name, o.Fight, o.Count, strings.Join(o.Hosts, ","))
	}), []string{"fought true 3 127.0.0.1\n", "restarted false 1 127.0.0.1\n"})
	last := must(s.Takeovers(s.ctx, admin.Query{Search: "FOUGHT"}))(t).Items[0].Recent[0]
	equal(t, "addresses", []string{last.Address, last.Successor}, addresses[2:])
	equal(t, "fights", must(s.Summary(s.ctx))(t).Fights, 1)
}

func TestOneOffClientsDoNotCrowdTheListOfNames(t *testing.T) {
	s := start(t, "")
	runOnce := func(name string) {
		c := s.connect(name)
		s.publish(c, "fills", 1)
		s.check(c.Close(s.ctx))
	}
	runOnce("")
	runOnce("")
	runOnce("desk")
	away := s.connect("")
	s.create(away, "fills")
	s.check(away.Close(s.ctx))
	s.restart()
	runOnce("")
	here := s.connect("")
	want := []string{away.Name(), here.Name(), "desk"}
	slices.Sort(want)
	equal(t, "the list", s.names(admin.Query{Limit: 1}), want)
	equal(t, "a search", len(s.names(admin.Query{Search: "callsign-"})), 5)
}

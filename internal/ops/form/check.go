package form

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/ops/config"
)

// readableNameBytes is the longest name that leaves room for the rest of a log
// line or a table's row.
const readableNameBytes = 64

// A Report says what would become of each call in a form.
type Report struct {
	Logon         Verdict        `json:"logon"`
	Publish       *Verdict       `json:"publish,omitempty"` // nil if the form does not publish
	Topics        []NamedVerdict `json:"topics,omitempty"`
	ReadsMaps     []NamedVerdict `json:"reads_maps,omitempty"`
	ChangesMaps   []NamedVerdict `json:"changes_maps,omitempty"`
	Subscriptions []Resolution   `json:"subscriptions,omitempty"`
}

// A NamedVerdict is the verdict for one topic or map.
type NamedVerdict struct {
	Name string `json:"name"`
	Verdict
}

// A Verdict is what would become of one call.
type Verdict struct {
	Refusal string `json:"refusal,omitempty"` // the error that the client would get
	// Mend is YAML to merge into the configuration. It is empty if the call is
	// accepted, or if no setting would help.
	Mend     string   `json:"mend,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// A Resolution is what would become of a subscription.
type Resolution struct {
	Call     Subscription    `json:"call"`
	Phase    channel.Phase   `json:"phase,omitempty"`
	Durable  string          `json:"durable,omitempty"` // the full name
	Type     api.DurableType `json:"type,omitempty"`
	Template string          `json:"template,omitempty"`
	Exists   bool            `json:"exists,omitempty"`
	Verdict
}

func (r Report) verdicts() []Verdict {
	verdicts := []Verdict{r.Logon}
	if r.Publish != nil {
		verdicts = append(verdicts, *r.Publish)
	}
	for _, v := range slices.Concat(r.Topics, r.ReadsMaps, r.ChangesMaps) {
		verdicts = append(verdicts, v.Verdict)
	}
	for _, s := range r.Subscriptions {
		verdicts = append(verdicts, s.Verdict)
	}
	return verdicts
}

// Refused returns how many calls would be refused.
func (r Report) Refused() (n int) {
	for _, v := range r.verdicts() {
		if v.Refusal != "" {
			n++
		}
	}
	return n
}

// CheckConfig holds a form against a server that has just started with a
// configuration and an empty data folder.
func CheckConfig(c *config.Config, f Form) (Report, error) {
	settings, ok := c.Channels[f.Channel]
	if !ok {
		for name := range c.Channels {
			if strings.EqualFold(name, f.Channel) {
				err := fault.New(fault.NoChannel, "letter case counts, and the configuration has %q, not %q", name, f.Channel)
				return Report{Logon: Verdict{Refusal: err.Error()}}, nil
			}
		}
		return NoChannel(f), nil
	}
	id, refusal := Identify(c.Auth(), f)
	if refusal != nil {
		return Report{Logon: *refusal}, nil
	}
	core := channel.New(channel.Env{Logger: slog.New(slog.DiscardHandler)})
	if err := core.Start(time.Now(), settings.Rules, 1); err != nil {
		return Report{}, err
	}
	return Check(core, id, f), nil
}

// NoChannel reports on a form whose channel the server does not have.
func NoChannel(f Form) Report {
	err := fault.New(fault.NoChannel, "the server has no channel %q", f.Channel)
	return Report{Logon: Verdict{Refusal: err.Error(), Mend: setting("{}", "channels", f.Channel)}}
}

// Identify returns who a form's user would be, or else the verdict on the logon. A user who
// is not configured can come with a token or a certificate, which has the form's groups.
func Identify(who auth.Config, f Form) (channel.Identity, *Verdict) {
	refuse := func(mend string, code fault.Code, format string, args ...any) (channel.Identity, *Verdict) {
		return channel.Identity{}, &Verdict{Refusal: fault.New(code, format, args...).Error(), Mend: mend}
	}
	user, configured := who.Users[f.User]
	switch {
	case !who.Required():
		return channel.Identity{}, nil
	case f.User == "":
		return refuse("", fault.Unauthenticated, "the server has users, and the form names none")
	case who.Barred.Users[f.User]:
		return refuse("", fault.Forbidden, "user %q is barred", f.User)
	case who.Vouched() && f.Groups != nil:
		return channel.Identity{User: f.User, Groups: f.Groups}, nil
	case configured:
		return channel.Identity{User: f.User, Groups: user.Groups}, nil
	case who.Vouched():
		return refuse("", fault.Unauthenticated, "the server has no user %q; if it comes with a token or a certificate, give its groups in the form", f.User)
	}
	return refuse(setting(`"<output of callsign passwd>"`, "users", f.User, "password_hash"), fault.Unauthenticated, "the server has no user %q", f.User)
}

// Check holds a form against a channel, for the given user. It changes nothing.
func Check(core *channel.Channel, id channel.Identity, f Form) Report {
	c := checker{f, id, core.Settings(), core.StartDryRun(id, f.Name)}
	var report Report
	if err := c.rehearsal.Logon(); err != nil {
		report.Logon.Refusal = err.Error()
	}
	report.Logon.Warnings = nameWarnings(f.Name)
	if f.Publishes {
		report.Publish = &Verdict{}
		if err := c.rehearsal.Publish(""); err != nil {
			report.Publish = &Verdict{Refusal: err.Error(), Mend: c.admit("publish", c.settings.Publish)}
		}
	}
	report.Topics = c.each(f.Topics, "publish", c.settings.Publish, c.rehearsal.Publish)
	report.ReadsMaps = c.each(f.ReadsMaps, "subscribe", c.settings.Subscribe, func(name string) *fault.Error { return c.rehearsal.UseMap(name, false) })
	report.ChangesMaps = c.each(f.ChangesMaps, "publish", c.settings.Publish, func(name string) *fault.Error { return c.rehearsal.UseMap(name, true) })
	for _, s := range f.Subscriptions {
		report.Subscriptions = append(report.Subscriptions, c.subscribe(s))
	}
	return report
}

type checker struct {
	form      Form
	id        channel.Identity
	settings  channel.Settings
	rehearsal *channel.DryRun
}

// each tries a call on each name. Without rules, the named list of groups decides.
func (c checker) each(names []string, list string, groups channel.Groups, try func(string) *fault.Error) (verdicts []NamedVerdict) {
	for _, name := range names {
		v := NamedVerdict{Name: name}
		if err := try(name); err != nil {
			v.Refusal = err.Error()
		}
		if !groups.Admit(c.id) {
			v.Mend = c.admit(list, groups)
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func nameWarnings(name string) (warnings []string) {
	switch {
	case name == "":
		return []string{"the form has no name, so each run of the program is assigned a new one; choose a name that stays the same"}
	case len(name) > readableNameBytes:
		warnings = append(warnings, fmt.Sprintf("the name has %d bytes, which is too long to read in logs and counts toward the %d of each standard durable's name; keep it to %d",
			len(name), limit.NameBytes, readableNameBytes))
	}
	if channel.AwkwardName(name) {
		warnings = append(warnings, "the name has control characters or square brackets, which are awkward in logs")
	}
	if strings.TrimSpace(name) != name {
		warnings = append(warnings, "the name begins or ends with a space, which is awkward in logs and easy to leave out")
	}
	return warnings
}

func (c checker) subscribe(s Subscription) Resolution {
	r, displaces, err := c.rehearsal.Subscribe(s.call())
	r.Durable = c.showAssignedName(r.Durable)
	result := Resolution{Call: s}
	warn := func(format string, args ...any) {
		result.Warnings = append(result.Warnings, fmt.Sprintf(format, args...))
	}
	if r.Phase == channel.PhaseDynamic {
		if target, mapped := c.settings.StaticNames[s.Durable]; mapped {
			warn("the channel's map leads from %q to %q, which is not one of its static durables", s.Durable, target)
		} else if _, ok := c.settings.Durables[s.Durable]; ok {
			warn("this is not the static durable %q, because the channel's map has no entry of that name", s.Durable)
		}
	}
	if err != nil {
		result.Refusal, result.Mend = c.showAssignedName(err.Error()), c.remedy(s, r, err.Code)
		return result
	}
	result.Phase, result.Durable, result.Type, result.Template, result.Exists = r.Phase, r.Durable, r.Type, r.Template, r.Exists
	if displaces {
		warn("an earlier subscription in the form has the same standard durable, and this one would displace it")
	}
	if c.form.Name == "" && r.Type == api.Standard && r.Phase != channel.PhaseStatic {
		warn("this durable belongs to an assigned name, so a restarted program will not find it")
	}
	return result
}

// anyAssignedName stands for the name that a client without one will get.
const anyAssignedName = "callsign-*"

func (c checker) showAssignedName(text string) string {
	if c.form.Name != "" {
		return text
	}
	return strings.ReplaceAll(text, c.rehearsal.Name(), anyAssignedName)
}

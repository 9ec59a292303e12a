// Package admin is the operator's HTTP API, under /api/v1, and a client for it.
// The command line and the web console use nothing else.
package admin

import (
	"encoding/json"
	"log/slog"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

// Prefix starts every path of the API.
const Prefix = "/api/v1"

// Who may do what, once there are users.
var (
	administrators = channel.Administrators
	monitors       = channel.Groups{"admin", "monitor"}
	everyUser      channel.Groups
)

// Options are what the API is given to work with.
type Options struct {
	Broker  *broker.Broker
	Monitor *monitor.Monitor
	Cluster Cluster // nil on one machine
	Metrics http.Handler
	Logger  *slog.Logger
	// Env describes a request to the named channel.
	Env  func(r *http.Request, channel string) edge.Env
	Auth *auth.Authenticator
	// Reload applies the configuration's file, and returns its warnings.
	Reload func() ([]string, error)
}

type api struct {
	Options
	started time.Time
	mux     *http.ServeMux
}

// A call is a request whose sender is known and allowed.
type call struct {
	*http.Request
	w       http.ResponseWriter
	who     channel.Identity
	channel *broker.Channel // nil unless the path names one
}

// Register adds the API and /metrics to a server's routes. Those must be behind
// the guard that refuses foreign web pages.
func Register(routes *http.ServeMux, options Options) {
	a := &api{options, time.Now(), http.NewServeMux()}
	const ch = "/channels/{channel}"
	const durable = ch + "/durables/{id}"
	for _, route := range []struct {
		method, path string
		groups       channel.Groups
		serve        func(*call) error
	}{
		{"GET", "/status", administrators, replying(a.status)},
		{"GET", "/backup", administrators, a.backup},
		{"POST", "/cluster/add", administrators, replying(a.addNode)},
		{"POST", "/cluster/remove", administrators, replying(a.removeNode)},
		{"POST", "/cluster/accept-loss", administrators, replying(a.acceptLoss)},
		{"POST", "/reload", administrators, replying(a.reload)},
		{"GET", "/channels", administrators, replying(a.channels)},
		{"GET", ch + "/summary", administrators, replying(a.summary)},
		{"GET", ch + "/samples", administrators, replying(a.samples)},
		{"GET", ch + "/names", administrators, replying(a.listNames)},
		{"POST", ch + "/names/disconnect", administrators, replying(a.disconnect)},
		{"POST", ch + "/names/delete", administrators, replying(a.deleteName)},
		{"POST", ch + "/names/give", administrators, replying(a.giveName)},
		{"GET", ch + "/sessions", administrators, replying(listSessions)},
		{"GET", ch + "/disconnects", administrators, replying(a.listDisconnects)},
		{"GET", ch + "/refusals", administrators, replying(a.listRefusals)},
		{"GET", ch + "/takeovers", administrators, replying(a.listTakeovers)},
		{"GET", ch + "/durables", administrators, replying(listDurables)},
		{"GET", durable, administrators, replying(showDurable)},
		{"DELETE", durable, administrators, replying(a.deleteDurable)},
		{"POST", durable + "/purge", administrators, replying(a.purge)},
		{"GET", durable + "/messages", administrators, peeking(peek.backlog)},
		{"GET", durable + "/view", administrators, a.observe},
		{"GET", durable + "/retries", administrators, peeking(peek.retries)},
		{"GET", durable + "/stuck", administrators, replying(listStuckKeys)},
		{"POST", durable + "/retry", administrators, replying(a.retryNow)},
		{"POST", durable + "/park", administrators, replying(a.park)},
		{"POST", durable + "/rewind", administrators, replying(a.rewind)},
		{"GET", durable + "/dead", administrators, peeking(peek.dead)},
		{"POST", durable + "/dead/requeue", administrators, replying(a.requeue)},
		{"POST", durable + "/dead/discard", administrators, replying(a.discard)},
		{"GET", ch + "/delayed", administrators, listingMessages(listDelayed)},
		{"POST", ch + "/delayed/cancel", administrators, replying(a.cancelDelayed)},
		{"POST", ch + "/check", everyUser, replying(a.check)},
	} {
		a.mux.Handle(route.method+" "+Prefix+route.path, a.handler(route.groups, route.serve))
	}
	a.registerSignIn()
	routes.Handle(Prefix+"/", a.mux)
	routes.Handle("GET /metrics", a.handler(monitors, func(c *call) error {
		a.Metrics.ServeHTTP(c.w, c.Request)
		return nil
	}))
}

func (a *api) handler(groups channel.Groups, serve func(*call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		edge.PrepareHTTP(w)
		c := &call{Request: r, w: w}
		err := a.admit(c, groups)
		if err == nil {
			err = serve(c)
		}
		if err != nil {
			refuse(w, fault.From(err, fault.Unavailable))
		}
	})
}

func (a *api) admit(c *call, groups channel.Groups) error {
	// A browser adds a password that it remembers to a page's plain form or fetch,
	// but asks us before it sends JSON, and we never allow that with its own passwords.
	if c.Method != http.MethodGet && c.Header.Get("Origin") != "" {
		if media, _, _ := mime.ParseMediaType(c.Header.Get("Content-Type")); media != "application/json" {
			return fault.New(fault.Forbidden, "a change from a web page needs the header Content-Type: application/json")
		}
	}
	name := c.PathValue("channel")
	env := a.Env(c.Request, name)
	var denied *fault.Error
	c.who, denied = env.Authenticate(env.Authorization.User, env.Authorization.Password)
	if denied != nil {
		if env.Authorization != (edge.Credentials{}) {
			a.Logger.Warn("request refused", "address", c.RemoteAddr, "cause", denied.Error())
		}
		return denied
	}
	if !groups.Admit(c.who) {
		return fault.New(fault.Forbidden, "user %q needs the group %s", c.who.User, strings.Join(groups, " or "))
	}
	c.channel = a.Broker.Channel(name)
	if name != "" && c.channel == nil {
		return fault.New(fault.NoChannel, "this server has no channel %.100q", name)
	}
	return nil
}

// replying turns a function's result into a JSON reply.
func replying[T any](answer func(*call) (T, error)) func(*call) error {
	return func(c *call) error {
		edge.TransferOf(c.Request).LimitWrites()
		reply, err := answer(c)
		if err == nil {
			c.w.Header().Set("Content-Type", "application/json")
			writeJSON(c.w, reply)
		}
		return err
	}
}

func refuse(w http.ResponseWriter, err *fault.Error) {
	edge.RefuseHTTP(w, err.Code)
	writeJSON(w, failure{problem(*err)})
}

func writeJSON[T any](w http.ResponseWriter, reply T) {
	_ = json.NewEncoder(w).Encode(reply) // it fails only if the caller has gone
}

// decode reads a request's body.
func decode[T any](c *call) (body T, err error) {
	text, err := c.readBody()
	if err != nil {
		return body, err
	}
	return parse[T](text)
}

func (c *call) readBody() ([]byte, error) {
	const maxBytes = 4 << 20
	text, err := edge.TransferOf(c.Request).ReadBody(maxBytes, maxBytes)
	if err != nil {
		return nil, err
	}
	return text, nil
}

// parse refuses a field that is misspelt or repeated, since leaving it out could change
// what is destroyed.
func parse[T any](text []byte) (body T, err error) {
	if body, err = jsonscan.DecodeStrict[T](text); err != nil {
		return body, fault.New(fault.BadRequest, "cannot read the request's JSON body: %v", err)
	}
	return body, nil
}

// view runs look while the channel stands still.
func (c *call) view(look func(*channel.Channel) *fault.Error) error {
	return holdInSlices(c.channel.ViewInSlices, func(core *channel.Channel, _ channel.Yield) *fault.Error { return look(core) })
}

// change makes a change, waits until it is on disk, and logs who asked for it.
func (a *api) change(c *call, action string, act func(*channel.Channel) (about []slog.Attr, err *fault.Error)) error {
	return a.changeInSlices(c, action, func(core *channel.Channel, _ channel.Yield) ([]slog.Attr, *fault.Error) { return act(core) })
}

// changeInSlices is change for a long job.
func (a *api) changeInSlices(c *call, action string, act func(*channel.Channel, channel.Yield) (about []slog.Attr, err *fault.Error)) error {
	var about []slog.Attr
	err := holdInSlices(c.channel.ChangeInSlices, func(core *channel.Channel, yield channel.Yield) (err *fault.Error) {
		about, err = act(core, yield)
		return err
	})
	if err == nil {
		a.audit(c, action, append(about, slog.String("channel", c.channel.Name()))...)
	}
	return err
}

func (a *api) audit(c *call, action string, about ...slog.Attr) {
	a.Logger.With("action", action, "user", c.who.User, "address", c.RemoteAddr).
		LogAttrs(c.Context(), slog.LevelInfo, "administrator's action", about...)
}

func holdInSlices(still func(func(*channel.Channel, channel.Yield)) error, work func(*channel.Channel, channel.Yield) *fault.Error) error {
	var denied *fault.Error
	if err := still(func(core *channel.Channel, yield channel.Yield) { denied = work(core, yield) }); err != nil || denied == nil {
		return err
	}
	return denied
}

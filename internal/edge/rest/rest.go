// Package rest lets any language publish and consume over plain HTTP. Each request
// is a short session on the channel, so it meets the same rules as a client.
package rest

import (
	"encoding/json"
	"net/http"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/edge/eftlcode"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
)

// Handler serves the paths under /<channel>/v1/. Env describes a request.
func Handler(env func(r *http.Request, channel string) edge.Env) http.Handler {
	mux, fetches, turns := http.NewServeMux(), newFetches(), newTurns()
	for pattern, route := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			edge.PrepareHTTP(w)
			if r.Method == http.MethodHead { // the mux treats it as a GET, which may consume
				w.WriteHeader(http.StatusMethodNotAllowed)
				return
			}
			x := &exchange{w: w, r: r, env: env(r, r.PathValue("channel")), route: route, fetches: fetches, turns: turns}
			if err := x.serve(); err != nil {
				x.reply(err, outcome{x.problem(err)})
			}
		})
	}
	return mux
}

// A route is one call. Its handler returns an error only if it has not replied.
type route struct {
	handle     func(*exchange) *fault.Error
	code       func(*fault.Error) eftlcode.Code
	parameters []string
	form       bool // parameters may be in the body too
}

var routes = map[string]route{
	"POST /{channel}/v1/publish": {(*exchange).publish, eftlcode.Publish, []string{"name", "client_id", "seq", "envelope", "ttl", "delay", "due", "delete"}, false},
	"POST /{channel}/v1/request": {(*exchange).request, eftlcode.Request, []string{"name", "client_id", "envelope", "ttl", "timeout"}, false},
	"POST /{channel}/v1/commit":  {(*exchange).commit, eftlcode.Publish, []string{"name", "client_id", "seq", "envelope"}, false},
	"GET /{channel}/v1/watch":    {(*exchange).watch, eftlcode.Subscribe, []string{"matcher", "from", "envelope", "durable", "type", "key", "where", "conflate"}, false},

	"POST /{channel}/v1/ack":     {(*exchange).ack, eftlcode.Subscribe, []string{"receipt", "envelope"}, true},
	"POST /{channel}/v1/release": {(*exchange).release, eftlcode.Subscribe, []string{"receipt", "envelope", "delay", "reason"}, true},
	"POST /{channel}/v1/reject":  {(*exchange).reject, eftlcode.Subscribe, []string{"receipt", "envelope", "reason"}, true},
	"POST /{channel}/v1/extend":  {(*exchange).extend, eftlcode.Subscribe, []string{"receipt", "envelope"}, true},

	"POST /{channel}/v1/fetch/{durable...}":       {(*exchange).fetch, eftlcode.Subscribe, durableAnd("from", "max", "timeout", "receipt", "envelope"), true},
	"POST /{channel}/v1/subscribe/{durable...}":   {(*exchange).subscribe, eftlcode.Subscribe, durableAnd("from"), false},
	"GET /{channel}/v1/subscribe/{durable...}":    {(*exchange).consume, eftlcode.Subscribe, durableAnd("max", "timeout"), false},
	"DELETE /{channel}/v1/subscribe/{durable...}": {(*exchange).unsubscribe, eftlcode.Subscribe, durableAnd(), false},

	"GET /{channel}/v1/kvmap/{map}/{key...}":    mapRoute(api.MapGet),
	"POST /{channel}/v1/kvmap/{map}/{key...}":   mapRoute(api.MapSet),
	"DELETE /{channel}/v1/kvmap/{map}/{key...}": mapRoute(api.MapRemove),
	"DELETE /{channel}/v1/kvmap/{map}":          mapRoute(api.MapDestroy),
	"GET /{channel}/v1/kvmap/{map}":             {handle: (*exchange).listKeys, code: eftlcode.Map, parameters: []string{"prefix", "limit", "after"}},
	"POST /{channel}/v1/kvmap/{map}":            {handle: (*exchange).createMap, code: eftlcode.Map},
}

func durableAnd(more ...string) []string {
	return append([]string{"name", "client_id", "type", "key", "matcher"}, more...)
}

// An exchange is one request and its response.
type exchange struct {
	w       http.ResponseWriter
	r       *http.Request
	env     edge.Env
	route   route
	who     channel.Identity
	fetches *fetches
	turns   *turns
	parameters
}

// serve checks the password first, so that a stranger's body is never read.
func (x *exchange) serve() *fault.Error {
	var err *fault.Error
	if x.who, err = x.env.Authenticate(x.env.Authorization.User, x.env.Authorization.Password); err != nil {
		x.env.NoteRefusal("http", "", x.env.Authorization.User, err)
		return err
	}
	if err := x.readParameters(); err != nil {
		return err
	}
	return x.route.handle(x)
}

// An outcome is the part that every reply has, in the shape of eFTL's.
type outcome struct {
	Error problem `json:"error"`
}

// A problem is zero on success.
type problem struct {
	Code   eftlcode.Code `json:"code"`
	Reason string        `json:"reason"`
}

func (x *exchange) problem(err *fault.Error) problem {
	if err == nil {
		return problem{}
	}
	return problem{x.route.code(err), err.Error()}
}

// A document is a reply that is encoded in one piece.
type document interface{ isDocument() }

func (outcome) isDocument() {}

func (x *exchange) reply(err *fault.Error, d document) {
	if err != nil {
		edge.RefuseHTTP(x.w, err.Code)
	}
	encoder := json.NewEncoder(x.w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(d) // a client that has gone needs no reply
}

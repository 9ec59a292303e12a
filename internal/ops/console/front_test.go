package console_test

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A front is a reverse proxy, with the path prefix /mq, through which a test can delay
// or change what the browser gets.
type front struct {
	url       string
	intercept atomic.Pointer[interceptor]
}

// An interceptor answers a request, by itself or through next.
type interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

func startFront(t *testing.T, server string) *front {
	f := new(front)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server})
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	listener := httptest.NewServer(http.StripPrefix("/mq", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := f.intercept.Load(); intercept != nil {
			(*intercept)(w, r, proxy)
		} else {
			proxy.ServeHTTP(w, r)
		}
	})))
	t.Cleanup(listener.Close)
	f.url = listener.URL + "/mq/"
	return f
}

// on gives the requests whose path ends in suffix to intercept, in place of any earlier one.
func (f *front) on(suffix string, intercept interceptor) {
	f.intercept.Store(new(interceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, suffix) {
			intercept(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})))
}

// hold keeps such requests from the server until they are released.
func (f *front) hold(t *testing.T, suffix string) (arrived <-chan struct{}, release func()) {
	came, released := make(chan struct{}), make(chan struct{})
	announce, release := sync.OnceFunc(func() { close(came) }), sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	f.on(suffix, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body) // a browser that has left gets no reply anyway
		r.Body = io.NopCloser(bytes.NewReader(body))
		announce()
		<-released
		next.ServeHTTP(w, r)
	})
	return came, release
}

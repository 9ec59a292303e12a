package rest_test

import (
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"
)

func TestEFTLsCallsFindADurableWithoutItsType(t *testing.T) {
	r := start(t, "")
	for _, created := range []string{"type=shared", "type=last-value&key=n"} {
		r.post("subscribe/d?"+created, "")
		r.post("publish", lines(1))
		if got := r.call(http.StatusOK, http.MethodGet, "subscribe/d", "").numbers(); !slices.Equal(got, []int{1}) {
			t.Errorf("%s: got %v", created, got)
		}
		r.call(http.StatusOK, http.MethodDelete, "subscribe/d", "")
		r.call(http.StatusNotFound, http.MethodDelete, "subscribe/d?"+created, "")
	}
}

func TestEFTLsPollWaitsAtLeastASecond(t *testing.T) {
	r, began := start(t, ""), time.Now()
	r.call(http.StatusOK, http.MethodGet, "subscribe/d?timeout=0", "")
	if waited := time.Since(began); waited < time.Second {
		t.Errorf("it returned after %v", waited)
	}
	r.post("publish", lines(1))
	r.call(http.StatusOK, http.MethodGet, "subscribe/d?timeout=-1", "")
	r.call(http.StatusBadRequest, http.MethodGet, "subscribe/d?timeout=-x", "")
	r.refused(http.StatusBadRequest, "timeout is", "fetch/d?name=a&timeout=-1", "")
}

func TestParametersTakeTheCommandLinesNotations(t *testing.T) {
	r := start(t, "")
	r.post("publish?ttl=1d12h&due="+url.QueryEscape("Tue Dec  1 14:30:00 UTC 2020"), lines(1))
	r.post("publish?due=2020-12-01T15:30:00+01:00", lines(2))
	r.fetch("fetch/d?name=desk&from=2d&timeout=1m&max=1", 1)
	r.refused(http.StatusBadRequest, "needs its zone", "publish?due=2030-01-31T09:00", lines(3))
	r.refused(http.StatusBadRequest, "with its unit", "publish?ttl=1h30", lines(3))
}

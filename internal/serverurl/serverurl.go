// Package serverurl reads the URLs by which clients and commands reach a server.
//
// A proxy may publish a server under a path prefix, so a URL has one of two forms:
//
//	ws://host/prefix/channel   a channel: the last step is its name
//	http://host/prefix         a server, as the console's address: all of the path is the prefix
package serverurl

import (
	"net/url"
	"strings"

	"github.com/callsign-mq/callsign/internal/fault"
)

// A URL is one server's address. Its credentials are kept apart, so that no error
// can show them.
type URL struct {
	// Root is the http or https URL under which the server's own paths lie. It has
	// no slash at its end.
	Root *url.URL
	// WebSocket is the URL to dial for the channel, or empty for an http or https URL.
	WebSocket string
	Channel   string        // empty if the URL names none
	User      *url.Userinfo // nil if the URL has none
}

var httpSchemes = map[string]string{"ws": "http", "wss": "https", "http": "http", "https": "https"}

// Parse reads one or more URLs of either form, separated by commas.
func Parse(list string) ([]URL, error) {
	return parseList(list, "ws://host:8585/channel or http://host:8585", func(URL) bool { return true })
}

// ParseChannels is Parse for ws and wss URLs only.
func ParseChannels(list string) ([]URL, error) {
	return parseList(list, "ws://host:8585/channel or wss://host:8585/channel", func(u URL) bool { return u.WebSocket != "" })
}

func parseList(list, examples string, accept func(URL) bool) (urls []URL, err error) {
	for i, text := range strings.Split(list, ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		u, ok := parse(text)
		if !ok || !accept(u) {
			return nil, fault.New(fault.BadRequest, "URL number %d is not like %s", i+1, examples)
		}
		urls = append(urls, u)
	}
	if len(urls) == 0 {
		return nil, fault.New(fault.BadRequest, "no URL was given")
	}
	return urls, nil
}

func parse(text string) (result URL, ok bool) {
	u, err := url.Parse(text)
	if err != nil || httpSchemes[u.Scheme] == "" || u.Host == "" {
		return URL{}, false
	}
	result.User, u.User = u.User, nil
	prefix := strings.TrimRight(u.EscapedPath(), "/")
	if u.Scheme == "ws" || u.Scheme == "wss" {
		result.WebSocket = u.String()
		if last := strings.LastIndexByte(prefix, '/'); last >= 0 {
			result.Channel, _ = url.PathUnescape(prefix[last+1:]) // EscapedPath is always valid
			prefix = strings.TrimRight(prefix[:last], "/")
		}
	}
	result.Root = &url.URL{Scheme: httpSchemes[u.Scheme], Host: u.Host, RawPath: prefix}
	result.Root.Path, _ = url.PathUnescape(prefix)
	return result, true
}

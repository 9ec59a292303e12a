// Package serverurl reads the URLs by which clients and commands reach a server.
//
// The last step of the path is a channel's name. The steps before it are the prefix
// under which a proxy publishes the server, as in ws://host/prefix/channel.
package serverurl

import (
	"net/url"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A URL is one server's address. Its credentials are kept apart, so that no error
// can show them.
type URL struct {
	// Root is the http or https URL under which the server's own paths lie. It has
	// no slash at its end.
	Root *url.URL
	// Whole is Root with the last step too. It is the server's root if the URL is
	// the console's address, and so names no channel after all.
	Whole *url.URL
	// WebSocket is the URL to dial for the channel, or empty for an http or https URL.
	WebSocket string
	Channel   string        // empty if the URL names none
	User      *url.Userinfo // nil if the URL has none
}

var httpSchemes = map[string]string{"ws": "http", "wss": "https", "http": "http", "https": "https"}

// Parse reads one or more ws, wss, http or https URLs, separated by commas.
func Parse(list string) ([]URL, error) {
	return parseList(list, "ws://host:8585/channel or http://host:8585", func(URL) bool { return true })
}

// ParseChannels is Parse for ws and wss URLs only.
func ParseChannels(list string) ([]URL, error) {
	return parseList(list, "ws://host:8585/channel or wss://host:8585/channel", func(u URL) bool { return u.WebSocket != "" })
}

func parseList(list, examples string, accept func(URL) bool) (urls []URL, err error) {
	for i, text := range strings.Split(list, ",") {
		text = strings.TrimSpace(text)
		if text == "" {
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
	if u.Scheme == "ws" || u.Scheme == "wss" {
		result.WebSocket = u.String()
	}
	path := strings.TrimRight(u.EscapedPath(), "/")
	lastStep := strings.LastIndexByte(path, '/') + 1
	result.Channel, _ = url.PathUnescape(path[lastStep:]) // EscapedPath is always valid
	result.Root, result.Whole = httpURL(u, strings.TrimRight(path[:lastStep], "/")), httpURL(u, path)
	return result, true
}

func httpURL(u *url.URL, escapedPath string) *url.URL {
	path, _ := url.PathUnescape(escapedPath)
	return &url.URL{Scheme: httpSchemes[u.Scheme], Host: u.Host, Path: path, RawPath: escapedPath}
}

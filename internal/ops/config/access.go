package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/core/access"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/core/match"
)

func readAccess(n Node, p channel.Persistence) *access.Rules {
	var rules []access.Rule
	var usingName []Node
	limitsNames := false
	for _, item := range n.Items() {
		r := readRule(item)
		if p == channel.EMS {
			for _, filters := range []*[]string{&r.Publish, &r.Subscribe, &r.Watch, &r.Deny} {
				*filters = channel.EMSFilters(*filters)
			}
		}
		rules, limitsNames = append(rules, r), limitsNames || r.Names != nil
		if strings.Contains(strings.Join(slices.Concat(r.Publish, r.Subscribe, r.Watch, r.Maps), " "), access.NamePlaceholder) {
			usingName = append(usingName, item)
		}
	}
	if len(usingName) > 0 && !limitsNames {
		usingName[0].Warn("{name} keeps no one out while a client may choose any name; limit that with names")
	}
	return access.NewRules(rules)
}

func readRule(n Node) (r access.Rule) {
	present := n.Read(Fields{
		"groups":    func(n Node) { r.Groups = readGroups(n) },
		"names":     func(n Node) { r.Names = readTemplated(n, checkNamePattern) },
		"publish":   func(n Node) { r.Publish = readFilters(n) },
		"subscribe": func(n Node) { r.Subscribe = readFilters(n) },
		"watch":     func(n Node) { r.Watch = readFilters(n) },
		"deny":      func(n Node) { r.Deny = readFilters(n) },
		"maps":      func(n Node) { r.Maps = readTemplated(n, access.CheckPattern) },
		"match": func(n Node) {
			var err error
			r.Match, err = match.Parse(n.MatcherJSON())
			switch text := r.Match.String(); {
			case err != nil:
				n.Fail("%v", err)
			case n.IsNull():
				n.Fail("the matcher is missing; leave the key out for a rule that holds whatever the content")
			case strings.Contains(text, access.UserPlaceholder) || strings.Contains(text, access.NamePlaceholder):
				n.Fail("a matcher is taken as written, so {user} and {name} are not filled in; use them in a topic")
			}
		},
	})
	onTopics := len(r.Publish)+len(r.Subscribe)+len(r.Watch) > 0
	for _, key := range []string{"deny", "match"} {
		if node, ok := present[key]; ok && !onTopics {
			node.Fail("this narrows only its own rule, which has no publish, subscribe or watch; put it in the rules that it is meant for")
			return r
		}
	}
	if !onTopics && len(r.Maps) == 0 && r.Names == nil {
		n.Fail("this rule allows nothing; give it publish, subscribe, watch or maps")
	}
	return r
}

func readFilters(n Node) []string { return readTemplated(n, checkFilter) }

// checkFilter also refuses the wildcard of names and maps, with which a deny would deny nothing.
func checkFilter(filter string) error {
	if strings.Contains(filter, "*") {
		return errors.New("* is no wildcard in a topic; write + for one level, or a last # for all below")
	}
	return access.CheckFilter(filter)
}

// readTemplated reads a list of filters or patterns.
func readTemplated(n Node, check func(string) error) []string {
	texts := []string{}
	if n.IsNull() {
		n.Fail("expected a list; if it is # alone, put that in quotes, or YAML takes it for a comment")
		return texts
	}
	for _, item := range n.Items() {
		if item.value.kind == mapKind {
			item.Fail("put what starts with { in quotes, or YAML takes it for keys with values")
			continue
		}
		text := item.Text()
		if err := check(text); err != nil && text != "" {
			item.Fail("%v", err)
		}
		texts = append(texts, text)
	}
	return texts
}

func checkNamePattern(pattern string) error {
	if strings.Contains(pattern, access.NamePlaceholder) {
		return errors.New(`every name is {name}; write "*" if that is meant`)
	}
	return access.CheckPattern(pattern)
}

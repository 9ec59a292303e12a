package config

import (
	"slices"
	"strings"
	"unicode"
)

// A mention is a place in the file that names a group.
type mention struct {
	group string
	node  Node
}

// groupMentions are kept until the whole file is read, to find a group's misspellings.
type groupMentions struct {
	members []mention // a user is in the group
	rights  []mention // the group may do something
}

// readMemberships reads the groups that a user is in.
func readMemberships(n Node) []string { return readGroupsInto(n, &n.doc.groups.members) }

// readGroups reads the groups that may do something.
func readGroups(n Node) []string { return readGroupsInto(n, &n.doc.groups.rights) }

func readGroupsInto(n Node, mentions *[]mention) []string {
	groups := n.Texts()
	for _, group := range groups {
		*mentions = append(*mentions, mention{group, n})
	}
	return groups
}

func groupsIn(mentions []mention) map[string]bool {
	groups := map[string]bool{}
	for _, m := range mentions {
		groups[m.group] = true
	}
	return groups
}

// warnOfGroups points out a group that nobody is in, and a user's group that gives no
// right but looks like one that does.
func (c *Config) warnOfGroups(mentions groupMentions) {
	hasMembers, hasRights := groupsIn(mentions.members), groupsIn(mentions.rights)
	hasRights["admin"], hasRights["monitor"] = true, true // the admin API's
	// Tokens and certificates bring groups of their own.
	if len(c.Users) > 0 && c.OIDC == nil && (c.TLS == nil || len(c.TLS.ClientCAs) == 0) {
		for _, m := range mentions.rights {
			if !hasMembers[m.group] {
				m.node.Warn("no user is in the group %q", m.group)
			}
		}
	}
	for _, m := range mentions.members {
		words := strings.FieldsFunc(m.group, func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' })
		meant := slices.IndexFunc(words, func(word string) bool { return hasRights[word] || hasRights[strings.ToLower(word)] })
		if !hasRights[m.group] && meant >= 0 {
			m.node.Warn("%q is one group, to which nothing gives a right; letter case counts, and several are written [a, b]", m.group)
		}
	}
}

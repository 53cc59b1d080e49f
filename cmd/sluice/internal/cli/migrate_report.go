package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"sluice/geo/migrate"
)

// shownHash is how much of a hash a table has. JSON has it all.
const shownHash = 16

// printable keeps the source's names and errors from acting on a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// list writes nothing if there are no lines.
func (t table) list(title string, lines []string) {
	if len(lines) > 0 {
		t.heading(title + ":")
	}
	for _, line := range lines {
		t.row("  " + printable(line))
	}
}

func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// firstOf is the one line that a failure gets.
func firstOf(what string, causes []string) error {
	switch len(causes) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s: %s", what, printable(causes[0]))
	}
	return fmt.Errorf("%s: %s (and %d more)", what, printable(causes[0]), len(causes)-1)
}

type migrationStatus migrate.Status

func (s *migrationStatus) write(t table) {
	t.row("Source", fmt.Sprintf("%s (cluster %s)", strings.Join(s.Source, ","), s.ClusterID))
	if len(s.Patterns) > 0 && !slices.Contains(s.Patterns, "") {
		t.row("Chosen topics", printable(strings.Join(s.Patterns, "|")))
	}
	if s.Rate > 0 {
		t.row("Replay limit", roughSize(s.Rate)+"/s")
	}
	if len(s.Topics) == 0 {
		t.heading("No topic matches yet. A pattern must match the whole name, and the source's login must be allowed to describe the topic.")
	} else {
		t.heading("TOPIC", "STATE", "PARTITIONS", "LAG", "RATE", "TIME LEFT", "PRODUCERS AT SOURCE")
	}
	var problems, notes []string
	for _, topic := range s.Topics {
		if topic.State == migrate.Replaying || topic.State == migrate.Following {
			t.row(topic.Topic, topic.State, topic.Partitions, topic.Lag, roughSize(topic.BytesPerSecond)+"/s", timeLeft(topic), directly(topic))
		} else {
			t.row(topic.Topic, topic.State, topic.Partitions, "", "", "", directly(topic))
		}
		if topic.Problem != "" {
			problems = append(problems, topic.Topic+": "+topic.Problem)
		}
		if topic.Strays > 0 {
			problems = append(problems, fmt.Sprintf("%s: the source has taken %s since the promotion, which are not here; find the producer and move it", topic.Topic, counted(topic.Strays, "offset")))
		}
		notes = append(notes, notesOf(topic)...)
	}
	t.list("Problems", problems)
	t.list("Warnings", s.Warnings)
	t.list("Not kept by the rollback", notes)
}

func timeLeft(topic migrate.TopicStatus) string {
	switch {
	case topic.SecondsLeft == nil:
		return "unknown"
	case *topic.SecondsLeft == 0:
		return ""
	}
	return (time.Duration(*topic.SecondsLeft) * time.Second).String()
}

// directly is empty where the copy is not at the source's end, and so cannot tell.
func directly(topic migrate.TopicStatus) string {
	switch {
	case topic.Direct || topic.Strays > 0:
		return "yes"
	case topic.State == migrate.Following || topic.State == migrate.Promoted:
		return "no"
	}
	return ""
}

func notesOf(topic migrate.TopicStatus) (notes []string) {
	for _, note := range topic.Notes {
		notes = append(notes, topic.Topic+": "+note)
	}
	return notes
}

type verification migrate.Report

func (v *verification) pending() string {
	if v.Done {
		return ""
	}
	var compared, all int64
	for _, p := range v.Partitions {
		compared, all = compared+int64(max(p.At-p.Start, 0)), all+int64(p.End-p.Start)
	}
	return fmt.Sprintf("%s (%d of %d offsets compared)", v.Waiting, compared, all)
}

func (v *verification) failure() error { return firstOf("the two sides differ", v.Differences) }

func (v *verification) write(t table) {
	t.row("TOPIC", "PARTITION", "START", "END", "RECORDS", "COMPACTED", "HASH HERE", "HASH AT SOURCE", "RESULT")
	var records int64
	for _, p := range v.Partitions {
		result := "same"
		if records += p.Records; p.Offset != nil {
			result = fmt.Sprintf("differs at offset %d", *p.Offset)
		}
		t.row(p.Topic, p.Index, p.Start, p.End, p.Records, p.Compacted, fmt.Sprintf("%.*s", shownHash, p.Hash), fmt.Sprintf("%.*s", shownHash, p.SourceHash), result)
	}
	t.list("Notes", v.Notes)
	t.list("Differences", v.Differences)
	if v.ACLs+v.Quotas+v.Users+v.Schemas > 0 {
		t.heading(fmt.Sprintf("Compared %s, %s, %s and %s", counted(v.ACLs, "ACL"), counted(v.Quotas, "quota"), counted(v.Users, "user"), counted(v.Schemas, "schema")))
	}
	t.heading(fmt.Sprintf("Compared %s in %s, and %s: %s", counted(records, "record"), counted(len(v.Partitions), "partition"),
		counted(v.Groups, "group"), counted(len(v.Differences), "difference")))
}

func pendingOf(o migrate.Outcome, goal migrate.State) string {
	if o.Done || len(o.Refused) > 0 {
		return ""
	}
	over := 0
	for _, topic := range o.Topics {
		if topic.State == goal {
			over++
		}
	}
	return fmt.Sprintf("%s (%d of %s %s)", o.Waiting, over, counted(len(o.Topics), "topic"), goal)
}

type promotion migrate.Outcome

func (p *promotion) pending() string { return pendingOf(migrate.Outcome(*p), migrate.Promoted) }
func (p *promotion) failure() error  { return firstOf("the promotion was refused", p.Refused) }

func (p *promotion) write(t table) {
	t.row("TOPIC", "STATE", "WRITES HELD FOR")
	for _, topic := range p.Topics {
		held := ""
		if topic.State == migrate.Promoted {
			held = (time.Duration(topic.HeldMs) * time.Millisecond).String()
		}
		t.row(topic.Topic, topic.State, held)
	}
	t.list("Warnings", p.Warnings)
	t.list("Refused", p.Refused)
}

type rollback migrate.Outcome

func (r *rollback) pending() string { return pendingOf(migrate.Outcome(*r), migrate.RolledBack) }
func (r *rollback) failure() error  { return firstOf("the rollback was refused", r.Refused) }

func (r *rollback) write(t table) {
	t.row("TOPIC", "STATE")
	var notes []string
	for _, topic := range r.Topics {
		t.row(topic.Topic, topic.State)
		notes = append(notes, notesOf(topic)...)
	}
	t.list("Warnings", r.Warnings)
	t.list("Not kept", notes)
	t.list("Refused", r.Refused)
	if r.Done && len(notes) == 0 {
		t.heading("The rollback changed no offset.")
	}
}

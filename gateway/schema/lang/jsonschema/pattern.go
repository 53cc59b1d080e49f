package jsonschema

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"sync"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPatternBytes = 4096
	// maxPatternWeight bounds all of a schema's patterns, in about 64 bytes of compiled program.
	maxPatternWeight = 1 << 19
)

// pattern is a regular expression that is matched in linear time, or not at all.
type pattern struct {
	text string
	// instructions is the most that one byte of a string can cost.
	instructions int
	// programs is nil if it takes backtracking. A program can be 100,000 times the size
	// of its text, by which parsed schemas are counted, so it is kept only while it is in use.
	programs *sync.Pool
}

func (p *pattern) String() string { return p.text }

func (p *pattern) runs() bool { return p.programs != nil }

func (p *pattern) MatchString(s string) bool {
	if !p.runs() {
		return false
	}
	program, _ := p.programs.Get().(*regexp.Regexp)
	defer p.programs.Put(program)
	return program.MatchString(s)
}

// patterns makes those of one schema.
type patterns struct {
	known  map[string]*pattern
	weight int
}

func (ps *patterns) compile(text string) (library.Regexp, error) {
	if p := ps.known[text]; p != nil {
		return p, nil
	}
	if len(text) > maxPatternBytes {
		return nil, fmt.Errorf("a pattern may have %d bytes", maxPatternBytes)
	}
	// Even to parse a table of Unicode, or a range whose case is folded, is slow.
	ps.weight += len(text) + 64*(strings.Count(text, `\p`)+strings.Count(text, `\P`))
	if setsFlags(text) {
		ps.weight += 1024 * strings.Count(text, "-")
	}
	p, translated := &pattern{text: text}, translate(text)
	if ps.weight <= maxPatternWeight {
		tree, err := syntax.Parse(translated, syntax.Perl)
		if err != nil && !isBeyondGo(err) {
			return nil, err
		}
		if err == nil {
			var weight int
			p.instructions, weight = sizeOf(tree)
			p.programs = &sync.Pool{New: func() any { return regexp.MustCompile(translated) }}
			ps.weight += weight
		}
	}
	if ps.weight > maxPatternWeight {
		return nil, errors.New("the schema's patterns are too large in all")
	}
	ps.known[text] = p
	return p, nil
}

func setsFlags(text string) bool {
	for _, group := range strings.Split(text, "(?")[1:] {
		if strings.IndexAny(group, "imsU") == 0 {
			return true
		}
	}
	return false
}

// isBeyondGo is true of what ECMAScript or Java has, such as lookahead and backreferences, rather than of a mistake.
func isBeyondGo(err error) bool {
	bad, ok := errors.AsType[*syntax.Error](err)
	return ok && (bad.Code == syntax.ErrInvalidPerlOp || bad.Code == syntax.ErrInvalidNamedCapture || bad.Code == syntax.ErrInvalidEscape ||
		bad.Code == syntax.ErrInvalidRepeatSize || bad.Code == syntax.ErrInvalidRepeatOp || bad.Code == syntax.ErrInvalidCharRange)
}

// translate spells \uXXXX as Go does.
func translate(text string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		if out.WriteString(before); !found {
			return out.String()
		}
		if len(after) >= 5 && after[0] == 'u' {
			if _, err := strconv.ParseUint(after[1:5], 16, 16); err == nil {
				after = "x{" + after[1:5] + "}" + after[5:]
			}
		}
		escaped := min(1, len(after))
		out.WriteString(`\` + after[:escaped])
		text = after[escaped:]
	}
}

// sizeOf cannot overflow: the parser bounds the product of nested repeats.
func sizeOf(tree *syntax.Regexp) (instructions, weight int) {
	instructions, weight = 1, 1+len(tree.Rune)/16
	if tree.Op == syntax.OpLiteral {
		instructions, weight = len(tree.Rune), len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		i, w := sizeOf(sub)
		instructions, weight = instructions+i, weight+w
	}
	times := max(1, tree.Min, tree.Max)
	return times * instructions, times * weight
}

package clientconfig

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const blanks = " \t\f"

// property is one logical line.
type property struct {
	// raw still has its escapes, so that a bad one matters only in a setting that is used.
	raw         string
	first, last int // lines
}

// textOf goes by a byte order mark, and otherwise takes what is not UTF-8 for Latin-1.
func textOf(data []byte) (string, error) {
	fallback := charmap.ISO8859_1.NewDecoder()
	if utf8.Valid(data) {
		fallback = unicode.UTF8.NewDecoder()
	}
	text, _, err := transform.String(unicode.BOMOverride(fallback), string(data))
	if err != nil || strings.ContainsRune(text, 0) {
		return "", errors.New("it is not text in UTF-8 or Latin-1")
	}
	return text, nil
}

// parseProperties follows java.util.Properties, in which every text means something and a key's last value wins.
func parseProperties(text string) map[string]property {
	all := map[string]property{}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i := 0; i < len(lines); i++ {
		line := strings.TrimLeft(lines[i], blanks)
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		first := i
		var logical strings.Builder
		for continues(line) {
			logical.WriteString(line[:len(line)-1])
			if line = ""; i+1 < len(lines) {
				i++
				line = strings.TrimLeft(lines[i], blanks)
			}
		}
		logical.WriteString(line)
		key, value := cutProperty(logical.String())
		if name, err := unescape(key); err == nil {
			all[name] = property{value, first + 1, i + 1}
		}
	}
	return all
}

func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func cutProperty(line string) (key, value string) {
	end := 0
	for ; end < len(line) && strings.IndexByte("=:"+blanks, line[end]) < 0; end++ {
		if line[end] == '\\' && end+1 < len(line) {
			end++
		}
	}
	value = strings.TrimLeft(line[end:], blanks)
	if value != "" && (value[0] == '=' || value[0] == ':') {
		value = strings.TrimLeft(value[1:], blanks)
	}
	return line[:end], value
}

func unescape(raw string) (string, error) {
	var units []uint16 // two escapes may be the halves of one character
	for runes := []rune(raw); len(runes) > 0; runes = runes[1:] {
		r := runes[0]
		if r == '\\' && len(runes) > 1 {
			runes = runes[1:]
			if r = runes[0]; r == 'u' {
				unit, err := strconv.ParseUint(string(runes[1:min(5, len(runes))]), 16, 16)
				if err != nil || len(runes) < 5 {
					return "", errors.New(`it has a \u without four hex digits; write a backslash as \\`)
				}
				units, runes = append(units, uint16(unit)), runes[4:]
				continue
			}
			if i := strings.IndexRune("tnrf", r); i >= 0 {
				r = rune("\t\n\r\f"[i])
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), nil
}

package clientconfig

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// jaasToken is a comment, a string in either kind of quotes, a mark, or a word.
	jaasToken  = regexp.MustCompile(`^(?s:(//[^\n]*|/\*.*?\*/)|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|[=;]|[^\s=;"']+)`)
	jaasEscape = regexp.MustCompile(`(?s)\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// loginModule is the one entry of a sasl.jaas.config: CLASS FLAG NAME=VALUE ... ;
type loginModule struct {
	class   string
	options map[string]string
}

// parseJAAS forgives a missing semicolon. Its errors quote nothing.
func parseJAAS(text string) (loginModule, error) {
	var tokens []string
	for text = strings.TrimSpace(text); text != ""; {
		match := jaasToken.FindStringSubmatch(text)
		if match == nil {
			return loginModule{}, errors.New(`a quote is not closed; within quotes, write a quote as \\" and a backslash as \\\\`)
		}
		if text = strings.TrimSpace(text[len(match[0]):]); match[1] == "" {
			tokens = append(tokens, match[0])
		}
	}
	if len(tokens) < 2 || !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(tokens[1])) {
		return loginModule{}, errors.New(`it must begin with a login module's class and "required"`)
	}
	m := loginModule{tokens[0], map[string]string{}}
	for tokens = tokens[2:]; len(tokens) > 0 && tokens[0] != ";"; tokens = tokens[3:] {
		if len(tokens) < 3 || tokens[1] != "=" || tokens[2] == "=" || tokens[2] == ";" {
			return loginModule{}, errors.New(`each option must be name="value"`)
		}
		if strings.ContainsAny(string([]rune(tokens[2])[0]), "“”‘’") {
			return loginModule{}, errors.New(`a value is in curly quotes; use "`)
		}
		m.options[tokens[0]] = unquote(tokens[2])
	}
	if len(tokens) > 1 {
		return loginModule{}, errors.New("there is more after its semicolon, and a client has one login module")
	}
	return m, nil
}

// unquote undoes the escapes of java.io.StreamTokenizer, with which Kafka reads it.
func unquote(token string) string {
	if token[0] != '"' && token[0] != '\'' {
		return token
	}
	return jaasEscape.ReplaceAllStringFunc(token[1:len(token)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape[1:]
	})
}

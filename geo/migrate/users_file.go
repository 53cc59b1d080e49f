package migrate

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"sluice/gateway/auth"
)

const (
	maxUsersInFile = 20_000

	scramPrefix = "SCRAM-SHA-"
	// These are in the output of kafka-configs --zookeeper, and of kafka-dump-log.
	describedPrefix, describedInfix = "Configs for user-principal '", "' are"
	dumpedType                      = "USER_SCRAM_CREDENTIAL_RECORD"
)

// userFile is the credentials that the lines so far give.
type userFile map[string]map[auth.Mechanism]Credential

// ParseUsers reads a file of users, in the forms that docs/migration-access.md lists, and
// returns them by name. Its errors quote nothing of a line, any part of which may be a password.
func ParseUsers(file string, text []byte) (users []User, err error) {
	found, number := userFile{}, 0
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		number++
		if err := found.line(strings.TrimRight(strings.TrimLeft(line, " \t"), "\r\n")); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, number, err)
		}
		if len(found) > maxUsersInFile {
			return nil, fmt.Errorf("%s:%d: a file may have %d users", file, number, maxUsersInFile)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if len(found[name]) > 0 {
			users = append(users, User{name, found[name]})
		}
	}
	if len(users) == 0 {
		return nil, fmt.Errorf("%s has no users", file)
	}
	return users, nil
}

func (f userFile) line(line string) error {
	name, rest, _ := strings.Cut(strings.Replace(line, "\t", " ", 1), " ")
	rest = strings.TrimSpace(rest)
	named := !strings.Contains(name, ":") || strings.HasPrefix(name, scramPrefix)
	switch dumped := strings.Index(line, `{"type":"`); {
	case line == "" || line[0] == '#':
		return nil
	case !utf8.ValidString(line):
		return errors.New("the line is not UTF-8")
	case dumped == 0 || dumped > 0 && line[0] == '|':
		return f.dumped(line[dumped:])
	case strings.HasPrefix(line, describedPrefix):
		name, rest, _ = strings.Cut(line[len(describedPrefix):], describedInfix)
		return f.bare(name, rest)
	case strings.HasPrefix(line, scramPrefix):
		return f.bracketed("", strings.TrimSpace(line))
	case named && strings.HasPrefix(rest, "{"):
		return f.znode(name, rest)
	case named && strings.HasPrefix(rest, scramPrefix) && strings.Contains(rest, "=["):
		return f.bracketed(name, rest)
	case named && strings.HasPrefix(rest, scramPrefix):
		return f.bare(name, rest)
	}
	name, password, ok := strings.Cut(line, ":")
	if !ok || strings.ContainsAny(name, " \t") {
		return errors.New("the line is not NAME:PASSWORD, nor one of Kafka's forms of a SCRAM credential")
	}
	return cmp.Or(f.put(name, auth.SCRAMSHA256, Credential{Password: password}), f.put(name, auth.SCRAMSHA512, Credential{Password: password}))
}

func (f userFile) put(name string, m auth.Mechanism, c Credential) error {
	if _, twice := f[name][m]; twice {
		return errors.New("the user already has a credential for the mechanism")
	}
	if err := cmp.Or(auth.CheckName(name), c.check(m)); err != nil {
		return err
	}
	if f[name] == nil {
		f[name] = map[auth.Mechanism]Credential{}
	}
	f[name][m] = c
	return nil
}

// bracketed reads MECHANISM=[key=value,...], one or more, as kafka-storage and kafka-configs take them.
func (f userFile) bracketed(name, text string) error {
	for text != "" {
		mechanism, rest, opened := strings.Cut(text, "=[")
		list, next, more := strings.Cut(rest, "],"+scramPrefix)
		if text = ""; more {
			text = scramPrefix + next
		} else if list, more = strings.CutSuffix(rest, "]"); !opened || !more {
			return errors.New("a credential is written MECHANISM=[key=value,...]")
		}
		if err := f.fields(name, auth.Mechanism(mechanism), splitFields(list)); err != nil {
			return err
		}
	}
	return nil
}

// splitFields cuts at the commas that are outside quotes.
func splitFields(list string) (fields []string) {
	start, quoted := 0, false
	for i := range len(list) {
		switch {
		case list[i] == '"' && (quoted || i > 0 && list[i-1] == '='):
			quoted = !quoted
		case list[i] == ',' && !quoted:
			fields, start = append(fields, list[start:i]), i+1
		}
	}
	return append(fields, list[start:])
}

// bare reads MECHANISM=key=value,..., as ZooKeeper keeps them. The user's quotas may lie between.
func (f userFile) bare(name, text string) error {
	lists := map[string][]string{}
	mechanism := ""
	for field := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		switch {
		case strings.HasPrefix(key, scramPrefix):
			mechanism, lists[key] = key, append(lists[key], value)
		case mechanism != "" && !strings.HasSuffix(key, "_rate") && key != "request_percentage":
			lists[mechanism] = append(lists[mechanism], field)
		}
	}
	for _, m := range slices.Sorted(maps.Keys(lists)) {
		if err := f.fields(name, auth.Mechanism(m), lists[m]); err != nil {
			return err
		}
	}
	return nil
}

func (f userFile) znode(name, text string) error {
	var node struct{ Config map[string]string }
	if json.Unmarshal([]byte(text), &node) != nil || node.Config == nil {
		return errors.New(`what follows the name is not ZooKeeper's {"version":1,"config":{...}}`)
	}
	for _, key := range slices.Sorted(maps.Keys(node.Config)) {
		if err := f.bare(name, key+"="+node.Config[key]); err != nil {
			return err
		}
	}
	return nil
}

func (f userFile) fields(name string, m auth.Mechanism, fields []string) (err error) {
	var c Credential
	var salted []byte
	binary, seen := map[string]*[]byte{"salt": &c.Salt, "saltedpassword": &salted, "stored_key": &c.StoredKey, "server_key": &c.ServerKey}, map[string]bool{}
	for i, field := range fields {
		key, value, _ := strings.Cut(field, "=")
		if key = strings.TrimSpace(key); len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
			value = value[1 : len(value)-1]
		}
		switch {
		case seen[key]:
			return fmt.Errorf("%s is given twice", key)
		case key == "name" && name == "":
			name = value
		case key == "password":
			c.Password = value
		case key == "iterations":
			if c.Iterations, err = strconv.Atoi(strings.TrimSpace(value)); err != nil || c.Iterations == 0 {
				return errors.New("iterations is not a number above 0")
			}
		case binary[key] != nil:
			if *binary[key], err = base64.StdEncoding.DecodeString(strings.TrimSpace(value)); err != nil {
				return fmt.Errorf("%s is not base64", key)
			}
		default:
			return fmt.Errorf("field %d is none of name, password, iterations, salt, saltedpassword, stored_key and server_key; a password with a comma needs double quotes", i+1)
		}
		seen[key] = true
	}
	if seen["saltedpassword"] {
		if seen["password"] || seen["stored_key"] || seen["server_key"] {
			return errors.New("saltedpassword comes with a salt, and without a password or keys")
		}
		v, err := auth.NewVerifier(m, c.Salt, salted, cmp.Or(c.Iterations, auth.MinIterations))
		if err != nil {
			return fmt.Errorf("saltedpassword needs a salt, %d to %d iterations, and the size of its mechanism's hash", auth.MinIterations, auth.MaxIterations)
		}
		c.Iterations, c.StoredKey, c.ServerKey = v.Iterations, v.StoredKey, v.ServerKey
	}
	return f.put(name, m, c)
}

// dumped reads a record of KRaft's log, in which a later one replaces or removes an earlier.
func (f userFile) dumped(text string) error {
	var record struct {
		Type string
		Data json.RawMessage
	}
	var data struct {
		Name      string
		Mechanism int
		Credential
	}
	if json.Unmarshal([]byte(text), &record) != nil {
		return errors.New("the record is not JSON")
	}
	if !strings.HasSuffix(record.Type, dumpedType) {
		return nil
	}
	if json.Unmarshal(record.Data, &data) != nil {
		return errors.New("the record's salt and keys are not base64")
	}
	m := map[int]auth.Mechanism{1: auth.SCRAMSHA256, 2: auth.SCRAMSHA512}[data.Mechanism]
	if delete(f[data.Name], m); record.Type != dumpedType {
		return nil
	}
	return f.put(data.Name, m, data.Credential)
}

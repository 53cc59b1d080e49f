// Package config fills a command's flags from the environment and a YAML file.
//
// The flags are the only list of settings. The flag --data-dir is the variable
// SLUICE_DATA_DIR and the key data-dir.
//
// Invariants:
//  1. A flag beats the environment, which beats the file.
//  2. An empty value is a value, from any source.
//  3. An error is one line that names the setting and where it was given.
package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// FileFlag is the flag that names the YAML file.
const FileFlag = "config"

const envPrefix = "SLUICE_"

// Error is a problem with one setting.
type Error struct {
	Setting string
	Problem error
}

// Errorf reports a problem with a setting.
func Errorf(setting, format string, args ...any) error {
	return &Error{Setting: setting, Problem: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return "--" + e.Setting + ": " + e.Problem.Error() }
func (e *Error) Unwrap() error { return e.Problem }

// Origins says where each setting that is not at its default was given.
type Origins map[string]string

// Locate rewrites an Error to name the variable or the line that is at fault.
// Any other error is returned as it is.
func (o Origins) Locate(err error) error {
	if e, ok := errors.AsType[*Error](err); ok && o[e.Setting] != "" {
		return fmt.Errorf("%s: %w", o[e.Setting], e.Problem)
	}
	return err
}

// EnvName is the variable that sets a flag.
func EnvName(flag string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Load sets the flags that the command line left alone, from environ (as
// os.Environ gives it) and then from the file that FileFlag names.
func Load(flags *pflag.FlagSet, environ []string) (Origins, error) {
	origins := Origins{}
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			origins[f.Name] = "--" + f.Name
		}
	})
	if err := origins.loadEnv(flags, environ); err != nil {
		return nil, err
	}
	if file := flags.Lookup(FileFlag); file != nil && file.Value.String() != "" {
		if err := origins.loadFile(flags, file.Value.String()); err != nil {
			return nil, origins.Locate(err)
		}
	}
	return origins, nil
}

// loadEnv refuses only the unknown variables that look like a slip, because
// others share the prefix: Kubernetes makes several for a service named sluice,
// and its SLUICE_ETCD_PORT is no slip for SLUICE_ETCD_CERT.
func (o Origins) loadEnv(flags *pflag.FlagSet, environ []string) error {
	for _, variable := range environ {
		key, text, _ := strings.Cut(variable, "=")
		rest, ours := strings.CutPrefix(key, envPrefix)
		if !ours {
			continue
		}
		name := normalize(rest)
		if f := setting(flags, name); f != nil {
			if err := o.set(f, text, key); err != nil {
				return err
			}
		} else if near := nearest(name, Names(flags)); near != "" && !strings.HasSuffix(name, "-port") {
			return fmt.Errorf("unknown variable %q; did you mean %s?", key, EnvName(near))
		}
	}
	return nil
}

// set does nothing if a stronger source has spoken.
func (o Origins) set(f *pflag.Flag, text, origin string) error {
	if o[f.Name] != "" {
		return nil
	}
	if err := f.Value.Set(text); err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	o[f.Name] = origin
	return nil
}

func setting(flags *pflag.FlagSet, name string) *pflag.Flag {
	if name == "help" {
		return nil
	}
	return flags.Lookup(name)
}

// Names lists the settings.
func Names(flags *pflag.FlagSet) []string {
	var names []string
	flags.VisitAll(func(f *pflag.Flag) {
		if setting(flags, f.Name) != nil {
			names = append(names, f.Name)
		}
	})
	return names
}

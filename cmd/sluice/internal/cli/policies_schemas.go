package cli

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"sluice/internal/config"
)

func schemaPolicies() []policy {
	asIs := bindSwitch(func(on bool) any { return on })
	return []policy{{
		name: "schema-compatibility-strategy", about: "what a new version of a schema must be compatible with",
		routes: [2]string{"schemaCompatibilityStrategy", "schemaCompatibilityStrategy"}, bind: bindStrategy, put: true, putOnTopic: true,
	}, {
		name: "schema-autoupdate-strategy", about: "the compatibility strategy, by its older names",
		routes: [2]string{"schemaAutoUpdateCompatibilityStrategy", ""}, bind: bindOlderStrategy, put: true,
	}, {
		name: "is-allow-auto-update-schema", about: "whether Pulsar's producers and consumers may add versions to a schema",
		routes: [2]string{"isAllowAutoUpdateSchema", ""}, bind: asIs,
	}, {
		name: "schema-validation-enforce", about: "whether a Pulsar producer needs a schema if its topic has one",
		routes: [2]string{"schemaValidationEnforced", "schemaValidationEnforced"}, bind: asIs,
	}}
}

func bindStrategy(flags *pflag.FlagSet, at level) setter {
	name := [...]string{"compatibility", "strategy"}[at]
	strategy := flags.StringP(name, name[:1], "",
		"FULL, BACKWARD or FORWARD, perhaps with _TRANSITIVE, or ALWAYS_COMPATIBLE or ALWAYS_INCOMPATIBLE")
	return func() (string, any, error) { return "", strings.ToUpper(*strategy), require(flags, name) }
}

func bindOlderStrategy(flags *pflag.FlagSet, _ level) setter {
	var given string
	flags.VarP(config.Choice(&given, "full", "backward", "forward", "none"), "compatibility", "c", "Full, Backward, Forward or None")
	disabled := flags.BoolP("disabled", "d", false, "allow no new version")
	return func() (string, any, error) {
		switch {
		case *disabled == (given != ""):
			return "", nil, errors.New("give either --compatibility or --disabled")
		case *disabled:
			return "", "AutoUpdateDisabled", nil
		case given == "none":
			return "", "AlwaysCompatible", nil
		}
		return "", strings.ToUpper(given[:1]) + given[1:], nil
	}
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"sluice/cmd/sluice/internal/clientconfig"
	"sluice/geo/migrate"
	leaving "sluice/geo/migrate/source"
)

const maxUsersFileBytes = 64 << 20

// withAccess is withSource, with the flags for the source's users and schemas.
func (m *migration) withAccess(cmd *cobra.Command, r *migrate.Request) *cobra.Command {
	var users, registry, config string
	m.withSource(cmd, r)
	cmd.Flags().StringVar(&users, "users", "", "a file of the source's SCRAM users, with their passwords or Kafka's credentials")
	cmd.Flags().StringVar(&registry, "registry", "", "the URL of the source's schema registry, as the gateways reach it")
	cmd.Flags().StringVar(&config, "registry-config", "", "a serializer's properties file, for the registry's URL, login and trust store (default: --command-config)")
	readSource := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := readSource(cmd, args); err != nil {
			return err
		}
		if r.Registry, err = m.readRegistry(registry, cmp.Or(config, cmd.Flag("command-config").Value.String())); err != nil {
			return err
		}
		switch {
		case config != "" && r.Registry == nil:
			return fmt.Errorf("%s has no schema.registry.url; give the registry's as --registry URL", config)
		case users != "":
			r.Users, err = readUsers(users)
		case r.ReplaceUsers:
			return errors.New("--replace-users needs --users FILE")
		}
		return err
	}
	return cmd
}

// readRegistry returns nil if neither names one.
func (m *migration) readRegistry(address, path string) (*leaving.Registry, error) {
	var found clientconfig.Registry
	if path != "" {
		file, err := clientconfig.Open(path, m.environ)
		if err != nil {
			return nil, err
		}
		if found, err = file.Registry(); err != nil && cmp.Or(address, file.RegistryURL()) != "" {
			return nil, err
		}
	}
	r := leaving.Registry(found)
	if r.URL = cmp.Or(address, r.URL); r.URL == "" {
		return nil, nil
	}
	if u, err := url.Parse(r.URL); err == nil {
		if u.User != nil {
			r.Password, _ = u.User.Password()
			r.User, u.User = u.User.Username(), nil
			r.URL = u.String()
		}
		if u.Scheme != "https" {
			r.CA = ""
		}
	}
	return &r, r.Check()
}

func readUsers(path string) ([]migrate.User, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	text, err := io.ReadAll(io.LimitReader(file, maxUsersFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxUsersFileBytes:
		return nil, fmt.Errorf("%s is over %s; keep only its lines that have SCRAM", path, roughSize(maxUsersFileBytes))
	}
	return migrate.ParseUsers(path, text)
}

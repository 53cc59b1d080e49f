package cli

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice/internal/config"
)

func resourceGroupPath(name string) string { return "resourcegroups/" + url.PathEscape(name) }

func (c *client) resourceGroupsCommand() *cobra.Command {
	list := c.adminVerb("list", "List the resource groups", func(ctx context.Context, a admin, _ []string) (report, error) {
		return a.names(ctx, "resourcegroups", "RESOURCE GROUP")
	})
	get := c.adminVerb("get GROUP", "Show a resource group's rates", func(ctx context.Context, a admin, args []string) (report, error) {
		return a.document(ctx, resourceGroupPath(args[0]))
	})
	remove := c.adminVerb("delete GROUP", "Delete a resource group that has no namespaces", func(ctx context.Context, a admin, args []string) (report, error) {
		return done("Deleted resource group %s", args[0]), a.send(ctx, http.MethodDelete, resourceGroupPath(args[0]), nil)
	})
	return parent("resourcegroups", "Manage rates that several namespaces share", list, get,
		c.putResourceGroupCommand("create GROUP", "Create a resource group", false),
		c.putResourceGroupCommand("update GROUP", "Set some rates of a resource group, and keep the rest", true), remove)
}

// putResourceGroupCommand looks first, since one route both makes and changes a group.
func (c *client) putResourceGroupCommand(use, short string, exists bool) *cobra.Command {
	rates := []struct {
		flag, field, about string
		value              int64
		parse              func(target *int64, low, high int64) pflag.Value
	}{
		{flag: "msg-publish-rate", field: "publishRateInMsgs", about: "how many records may be written in a second", parse: config.Int[int64]},
		{flag: "byte-publish-rate", field: "publishRateInBytes", about: "what may be written in a second", parse: config.Size[int64]},
		{flag: "msg-dispatch-rate", field: "dispatchRateInMsgs", about: "how many records may be read in a second", parse: config.Int[int64]},
		{flag: "byte-dispatch-rate", field: "dispatchRateInBytes", about: "what may be read in a second", parse: config.Size[int64]},
	}
	cmd := c.adminVerb(use, short, func(ctx context.Context, a admin, args []string) (report, error) {
		body := map[string]int64{}
		for _, rate := range rates {
			if rate.value != 0 {
				body[rate.field] = rate.value
			}
		}
		switch _, err := a.document(ctx, resourceGroupPath(args[0])); {
		case err != nil && (exists || !isNotFound(err)):
			return nil, err
		case err == nil && !exists:
			return nil, fmt.Errorf("resource group %s already exists", args[0])
		case exists && len(body) == 0:
			return nil, errNothingToChange
		}
		return done("Set the rates of resource group %s", args[0]), a.send(ctx, http.MethodPut, resourceGroupPath(args[0]), body)
	})
	for i := range rates {
		rate := &rates[i]
		cmd.Flags().Var(config.Limit(&rate.value, rate.parse(&rate.value, 1, math.MaxInt64)), rate.flag, rate.about+", or unlimited")
	}
	return cmd
}

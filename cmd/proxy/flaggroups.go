package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagGroups prints a server's flags under headings, as kube-apiserver does.
type flagGroups struct {
	names []string
	sets  map[string]*pflag.FlagSet
}

func (g *flagGroups) group(name string) *pflag.FlagSet {
	if g.sets == nil {
		g.sets = map[string]*pflag.FlagSet{}
	}
	if g.sets[name] == nil {
		g.names, g.sets[name] = append(g.names, name), &pflag.FlagSet{}
	}
	return g.sets[name]
}

func (g *flagGroups) addTo(command *cobra.Command) {
	usage := "Usage:\n  {{.UseLine}}\n"
	for _, name := range g.names {
		command.Flags().AddFlagSet(g.sets[name])
		usage += "\n" + name + " flags:\n" + g.sets[name].FlagUsagesWrapped(120)
	}
	command.SetUsageTemplate(usage)
}

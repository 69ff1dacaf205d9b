package policy

import "slices"

// CanLift reports whether a rule is a refusal that the user could delete from its file.
func (p *Policy) CanLift(r Rule) bool {
	refuses := slices.Contains([]string{Hide.Section(), ReadOnly.Section(), "network.deny", "commands.deny", "commands.ask"}, r.Section)
	return refuses && (r.Layer == User || r.Layer == Project) && r.Line > 0 && !p.Locked(r.topSection()) && slices.Contains(p.Rules(), r)
}

// Lift takes a rule out of a policy that nothing else has seen yet, if [Policy.CanLift] it.
// A rule of this run alone, in a section such as "network.lifted", stands in its place.
func (p *Policy) Lift(r Rule) (err error) {
	if !p.CanLift(r) {
		return nil
	}
	if r.topSection() == "paths" {
		p.Paths, err = NewPaths(slices.DeleteFunc(p.Paths.Rules(), func(other PathRule) bool { return other.Rule == r })...)
	}
	p.Commands = newCommands(slices.DeleteFunc(p.Commands.rules, func(other *commandRule) bool { return other.rule == r }))
	p.Network.deny.remove(r)
	lifted := r
	lifted.Section, lifted.Layer, lifted.RunOnly = r.topSection()+".lifted", User, true
	p.rules = append(slices.DeleteFunc(p.rules, func(other Rule) bool { return other == r }), lifted)
	p.findRunOnly()
	return err
}

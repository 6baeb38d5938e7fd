"""The controller's rules in one switch, synchronized with the eviction policy and the switch."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from connectors.openflow import CONTROLLER_PORT, Rule, RuleStats, Switch
from simulator.flows.eviction import EvictionPolicy
from tuner.flows.frames import ETHERNET_FIELDS, Match
from tuner.flows.results import SwitchCounters

# Each of the controller's cookies is this prefix, followed by a serial number.
COOKIE_PREFIX = 0x6D66 << 48
COOKIE_PREFIX_MASK = 0xFFFF << 48
TABLE_MISS_COOKIE = COOKIE_PREFIX


def has_cookie_prefix(cookie: int) -> bool:
    return cookie & COOKIE_PREFIX_MASK == COOKIE_PREFIX


class ManagedTable:
    """The rules of one switch, kept across its connections. Call `synchronize` first on each."""

    def __init__(self, capacity: int, policy: EvictionPolicy) -> None:
        self.capacity = capacity
        self.usable_capacity = capacity  # less than `capacity` if the switch lacks space
        self.priority = 0  # of the forwarding rules; the table-miss rule has one less
        self.counters = SwitchCounters()
        self._policy = policy
        self._rules_by_key: dict[Hashable, Rule] = {}
        self._keys_by_cookie: dict[int, Hashable] = {}
        self._packet_counts: dict[int, int] = {}  # by cookie, at the last poll
        self._last_cookie = COOKIE_PREFIX

    @property
    def rules(self) -> Iterable[Rule]:
        return self._rules_by_key.values()

    async def synchronize(self, switch: Switch, was_full: bool) -> list[Rule]:
        """Adopt the rules of earlier runs, fit the table's size, and add the table-miss rule.

        With `was_full`, the current rule count is taken as the size. Returns the rules of other
        applications.
        """
        reported_size = await switch.fetch_table_size()
        all_stats = await switch.fetch_rules()
        table_size = len(all_stats) if was_full else reported_size or None
        foreign_rules = [rule for rule, _ in all_stats if not has_cookie_prefix(rule.cookie)]
        # Adding a rule of the same match and priority would replace the foreign one.
        used_priorities = {rule.priority for rule in foreign_rules if not rule.match}
        table_miss_priority = min(set(range(len(used_priorities) + 1)) - used_priorities)
        self.priority = table_miss_priority + 1
        managed_stats = [stats for stats in all_stats if has_cookie_prefix(stats.rule.cookie)]
        self._adopt_rules(switch, managed_stats)
        self.usable_capacity = self.capacity
        if table_size is not None:
            free_slots = table_size - len(foreign_rules) - 1  # one is for the table-miss rule
            self.usable_capacity = max(0, min(self.capacity, free_slots))
        for victim in self._policy.set_capacity(self.usable_capacity):
            switch.delete_rules(self._pop_rule(victim).cookie)
        switch.add_rule(Rule({}, [CONTROLLER_PORT], table_miss_priority, TABLE_MISS_COOKIE))
        return foreign_rules

    async def poll_if_due(self, switch: Switch) -> None:
        """Pass the rules' new packet counts to the eviction policy, if it needs them."""
        if not (self._policy.is_poll_due and self.usable_capacity):
            return
        previous_counts = self._packet_counts
        self._set_packet_counts(await switch.fetch_packet_counts(COOKIE_PREFIX, COOKIE_PREFIX_MASK))
        new_packet_counts = {
            self._keys_by_cookie[cookie]: packet_count - previous_counts.get(cookie, 0)
            for cookie, packet_count in self._packet_counts.items()
            if packet_count > previous_counts.get(cookie, 0) and cookie in self._keys_by_cookie
        }
        self._policy.record_poll(new_packet_counts)
        self.counters.polls += 1

    def install_rule(self, switch: Switch, match: Match, output_port: int) -> None:
        """Add a rule for `match`, first evicting another if the table is full."""
        key = _build_key(match)
        # More packets of a flow can miss before the switch has applied its rule.
        if key in self._rules_by_key or not self.usable_capacity:
            return
        victim = self._policy.admit_rule(key)
        if victim is not None:
            switch.delete_rules(self._pop_rule(victim).cookie)
            self.counters.evictions += 1
        self._last_cookie += 1
        rule = Rule(match, (output_port,), self.priority, self._last_cookie)
        self._store_rule(key, rule)
        switch.add_rule(rule)
        self.counters.installs += 1

    def delete_rules(self, switch: Switch, predicate: Callable[[Rule], bool]) -> None:
        for rule in list(filter(predicate, self.rules)):
            switch.delete_rules(rule.cookie)
            self.discard_rule(rule.cookie)

    def discard_rule(self, cookie: int) -> None:
        """Stop tracking the rule with `cookie`, if any, because the switch does not have it."""
        key = self._keys_by_cookie.get(cookie)
        if key is not None:
            self._policy.discard_rule(key)
            self._pop_rule(key)

    def _set_packet_counts(self, packet_counts: dict[int, int]) -> None:
        """Store a poll's result, and discard the rules that are missing from it."""
        self._packet_counts = packet_counts
        for cookie in self._keys_by_cookie.keys() - packet_counts.keys():
            self.discard_rule(cookie)

    def _adopt_rules(self, switch: Switch, rule_stats: list[RuleStats]) -> None:
        """Track the usable rules among `rule_stats`, and delete the others."""
        self._set_packet_counts({rule.cookie: packet_count for rule, packet_count in rule_stats})
        self._last_cookie = max([self._last_cookie, *self._packet_counts])
        self._policy.set_capacity(max(self.usable_capacity, len(rule_stats)))
        rule_counts = Counter(rule.cookie for rule, _ in rule_stats)
        for rule, _ in rule_stats:
            key = _build_key(rule.match)
            if rule_counts[rule.cookie] > 1 or not self._is_adoptable(rule):
                switch.delete_rules(rule.cookie)
                self.discard_rule(rule.cookie)
            elif rule.cookie != TABLE_MISS_COOKIE and key not in self._rules_by_key:
                self._policy.admit_rule(key)
                self._store_rule(key, rule)

    def _is_adoptable(self, rule: Rule) -> bool:
        """Return whether `rule` has the form and the priority of a rule that this table adds."""
        if rule.cookie == TABLE_MISS_COOKIE:
            return rule.priority == self.priority - 1
        return (
            rule.priority == self.priority
            and len(rule.output_ports) == 1
            and rule.match.keys() >= ETHERNET_FIELDS
        )

    def _store_rule(self, key: Hashable, rule: Rule) -> None:
        self._rules_by_key[key] = rule
        self._keys_by_cookie[rule.cookie] = key

    def _pop_rule(self, key: Hashable) -> Rule:
        rule = self._rules_by_key.pop(key)
        del self._keys_by_cookie[rule.cookie]
        return rule


def _build_key(match: Match) -> Hashable:
    return frozenset(match.items())

"""Zones drawn on the page. They stand until the site file's own zones for that camera change."""

import pydantic

from edgehelmet.monitor.lookout import Lookout
from edgehelmet.monitor.store import Store
from edgehelmet.monitor.zones import ZoneMap, Zones


class _Drawn(pydantic.BaseModel):
    zones: Zones
    replace: Zones


def restore_zones(lookout: Lookout, store: Store) -> None:
    if note := store.note(f"zones/{lookout.name}"):
        drawn = _Drawn.model_validate_json(note)
        if drawn.replace == lookout.settings.zones:
            lookout.rules.zones = ZoneMap(drawn.zones)


def save_zones(lookout: Lookout, store: Store, zones: Zones) -> None:
    store.set_note(f"zones/{lookout.name}", _Drawn(zones=zones, replace=lookout.settings.zones).model_dump_json())
    lookout.rules.zones = ZoneMap(zones)

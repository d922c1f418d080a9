"""The agent's tools. Their data is canned: no forecast is real, and the prices are only illustrations."""

WEATHER = {"kyoto": "sunny, 21 C", "osaka": "rain from 15:00, 18 C"}
PLACES = {
    "kyoto": {
        "sights": "Kinkaku-ji (500 yen), Nijo Castle (1300 yen), Fushimi Inari (free)",
        "food": "Kaiseki in Gion (9000 yen), Nishiki Market (1200 yen)",
        "free": "Fushimi Inari, Philosopher's Path",
    },
    "osaka": {
        "sights": "Osaka Castle (1200 yen), Kaiyukan Aquarium (2700 yen), Dotonbori (free)",
        "food": "Kushikatsu in Shinsekai (2500 yen), takoyaki stalls (600 yen)",
        "free": "Osaka Castle Park, Tenjinbashisuji Arcade",
    },
}


def get_weather(city: str) -> str:
    """The forecast for Kyoto or Osaka."""
    return f"[canned data] {city}: {WEATHER.get(city.lower(), 'no forecast. Ask for Kyoto or Osaka.')}"


def search_places(city: str, kind: str) -> str:
    """Places in Kyoto or Osaka, with prices. `kind` is sights, food or free."""
    by_kind = PLACES.get(city.lower(), {})
    places = by_kind.get(kind.lower(), "nothing. Ask for sights, food or free in Kyoto or Osaka.")
    return f"[canned data] {city}: {places}"

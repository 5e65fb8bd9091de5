"""Links and reference parts, from the ways in which users name them."""

from collections.abc import Collection
from typing import Any

from statsmodels.genmod.families import links as statsmodels_links

from compreg._checks.messages import check_option
from compreg._data.sample import Specification
from compreg._families.dirichlet import Dirichlet
from compreg._families.dirichlet_alpha import DirichletAlpha
from compreg._families.links import (
    PRECISION_LINKS,
    SHARE_LINKS,
    Link,
    MultinomialLogit,
)

_LINK_CLASSES = {
    "logit": statsmodels_links.Logit,
    "probit": statsmodels_links.Probit,
    "cloglog": statsmodels_links.CLogLog,
    "loglog": statsmodels_links.LogLog,
    "cauchit": statsmodels_links.Cauchy,
    "log": statsmodels_links.Log,
    "identity": statsmodels_links.Identity,
    "sqrt": statsmodels_links.Sqrt,
}


def _link_name(keyword: str, link: Any, known: Collection[str]) -> str:
    name = link if isinstance(link, str | type) else type(link)
    name = (name.__name__ if isinstance(name, type) else name).lower()
    if name == "power":
        name = {1: "identity", 0.5: "sqrt"}.get(getattr(link, "power", None), name)  # type: ignore[arg-type]
    name = "cauchit" if name == "cauchy" else name
    check_option(keyword, name, known)
    return name


def link_options(link: Any, link_precision: Any = "log") -> dict[str, Any]:
    """Links by name, from names or from statsmodels' objects."""
    return {
        "link": _link_name("link", link, SHARE_LINKS),
        "link_precision": _link_name("link_precision", link_precision, PRECISION_LINKS),
    }


def plain_options(given: dict[str, Any]) -> dict[str, Any]:
    """A model's options, checked, and with its links by name."""
    if "parametrization" in given:
        check_option("parametrization", given["parametrization"], ("mean", "alpha"))
    if "link" in given:
        return given | link_options(given["link"], given.get("link_precision", "log"))
    return given


def mean_link(spec: Specification, options: dict[str, Any]) -> Link:
    """The link for one share, or the multinomial logit against the reference part."""
    name = options.get("link", "logit")
    position = spec.reference(options.get("reference"))
    if spec.one_share:
        return SHARE_LINKS[name]
    if name != "logit" or "offset" in spec.extras:
        raise ValueError(
            "Parts take the logit link and no offset; those are for one share. Leave "
            "them out."
        )
    if spec.n_parts == 2 and position == 1:
        return SHARE_LINKS["logit"]
    return MultinomialLogit(spec.n_parts, position)


def dirichlet_family(spec: Specification, options: dict[str, Any]) -> Dirichlet:
    """The Beta or Dirichlet law, in the parametrization and with the links chosen."""
    link = mean_link(spec, options)
    if options.get("parametrization") != "alpha":
        precision = PRECISION_LINKS[options.get("link_precision", "log")]
        return Dirichlet(spec.parts, link, precision)
    has_random = any(term.section == "precision" for term in spec.random)
    if has_random or not spec.designs["precision"].is_constant:
        raise ValueError(
            "The alpha parametrization has no precision equation. Write 1 for that "
            "section of the formula, or use parametrization='mean'."
        )
    return DirichletAlpha(spec.parts)


class HasLinks:
    """Shows a model's links as statsmodels' objects."""

    _regression: Any

    @property
    def link(self) -> Any:
        """The mean's link."""
        return _LINK_CLASSES[self._regression.options["link"]]()

    @property
    def link_precision(self) -> Any:
        """The precision's link."""
        return _LINK_CLASSES[self._regression.options["link_precision"]]()

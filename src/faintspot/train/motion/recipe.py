"""The settings of `motion` training. The defaults are in recipes/motion.toml."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from faintspot.train.recipe import Fraction, Recipe, Settings


class BoostingSettings(Settings):
    tree_count: PositiveInt
    leaf_count: PositiveInt
    learning_rate: PositiveFloat
    feature_fraction: Fraction
    min_data_in_leaf: PositiveInt
    lambda_l2: NonNegativeFloat
    extra_trees: bool


class MotionRecipe(Recipe):
    """`hold_out` names the clips that the network has not seen.

    They count as a source of their own, in the weights and in the choice of the threshold. Like
    all clips, they are validated by folds.
    """

    refit: bool = False
    """Whether a `motion` start gives only its network, so that all trees are fitted anew."""
    max_frames: PositiveInt
    """Past this many labelled frames in a dataset, each clip contributes an equal segment."""
    synthetic_clips: NonNegativeInt
    streamed_clips: NonNegativeInt
    """Further synthetic clips of plain skies under strong compression."""
    augmented_clips: NonNegativeInt
    """Segments of each dataset's clips, with added targets and degradations."""
    fold_count: PositiveInt
    logit_noise: NonNegativeFloat
    """The standard deviation of an offset to each track's network logits, which the network's own
    training clips make optimistic."""
    ignore_unlabelled_movers: bool
    """Whether clear moving tracks without a label are left out, as labels that were omitted.
    Otherwise the trees learn to reject birds, and lose half of a flock."""
    replay_rows: NonNegativeInt
    """Training rows that the model keeps, so that fine-tuning does not forget."""
    max_recall_loss: Fraction
    """The recall on the replayed targets that fine-tuning may cost."""
    class_names: dict[str, str]
    """A map from the labels' class names to the model's."""
    min_class_probability: Fraction
    """Below this, a track's class is left blank."""
    class_network_steps: NonNegativeInt
    """Training steps of the class network, which needs torch. With 0, trees learn the classes."""
    rows: BoostingSettings
    classes: BoostingSettings

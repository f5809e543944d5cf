package shop;

import jakarta.persistence.EntityManager;
import jakarta.persistence.PersistenceContext;
import java.util.Optional;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
public class Catalog {
    @PersistenceContext private EntityManager entities;

    /** Joins the caller's transaction if there is one, and so uses the caller's connection. */
    @Transactional(readOnly = true)
    public Optional<Product> find(long id) {
        return Optional.ofNullable(entities.find(Product.class, id));
    }
}
